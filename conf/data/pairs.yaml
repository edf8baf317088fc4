# Your own pairs of texts, in a table with the columns source and target: data.train=FILE.
name: pairs
fields:
  source: {type: subwords}
  target: {type: sequence, split: subwords}
