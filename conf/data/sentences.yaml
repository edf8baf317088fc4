# Your own text, with a sentence on each line, for a language model that starts and stops: data.train=FILE.
name: sentences
format: lines
fields:
  text: {type: sequence, min_count: 2}
