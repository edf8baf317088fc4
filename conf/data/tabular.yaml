# Your own table: data.train=FILE data.label=COLUMN. Every other column is an input, of the type that it shows.
name: tabular
fields:
  features: {type: features, column: "*"}
  codes: {type: codes, of: features}
  label: {type: target}
