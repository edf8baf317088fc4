# ATIS slot filling: a word and its BIO tag on each line. Validation is split off the training file.
name: atis
source: atis
format: conll
fields:
  words: {type: tokens, column: 1, lower: true, word_dropout: 0.25}
  tags: {type: tags, column: -1, of: words}
