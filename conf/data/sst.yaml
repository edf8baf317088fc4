# The Stanford Sentiment Treebank: binary trees with a label from 0 to 4 on every node.
name: sst
source: sst
format: trees
fields:
  tree: {type: tree}
  words: {type: leaves, of: tree, word_dropout: 0.25}
  labels: {type: node_labels, of: tree}
