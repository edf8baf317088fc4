# Your own table with a row for each series and time: data.train=FILE data.series=COLUMN data.time=COLUMN data.label=COLUMN
name: long_table
series: id
fields:
  steps: {type: features, column: "*"}
  label: {type: target}
