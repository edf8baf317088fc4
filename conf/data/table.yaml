# Your own table of texts and classes: data.train=reviews.csv data.text=COLUMN data.label=COLUMN
name: table
fields:
  text: {type: text, lower: true, word_dropout: 0.5}
  label: {type: target, prefer: class}
