# SNLI sentence pairs with their binary parses. Pairs with no gold label are skipped.
name: snli
source: snli
labelled: false
fields:
  premise_tree: {type: tree, column: sentence1_binary_parse}
  hypothesis_tree: {type: tree, column: sentence2_binary_parse}
  premise: {type: leaves, of: premise_tree, lower: true, word_dropout: 0.25}
  hypothesis: {type: leaves, of: hypothesis_tree, vocabulary: premise}
  label: {type: class, column: gold_label, missing: ["-"]}
