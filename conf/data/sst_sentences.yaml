# The sentences of the Stanford Sentiment Treebank, each with its label from 0 to 4.
name: sst_sentences
source: sst
format: tree_sentences
fields:
  text: {type: text, lower: true, word_dropout: 0.5}
  label: {type: class}
