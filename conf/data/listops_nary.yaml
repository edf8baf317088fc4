# The same expressions as data=listops, with operators at the inner nodes: (MAX 2 9 (MIN 4 7))
name: listops_nary
source: listops_nary
labelled: true
listops: {train: 50000, valid: 2000, test: 2000, max_depth: 4, max_arguments: 5, max_length: 60}
fields:
  tree: {type: tree}
  tokens: {type: node_tokens, of: tree}
  label: {type: class}
