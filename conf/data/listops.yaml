# Generated ListOps as binary trees with every token at a leaf: ( ( ( [MAX 2 ) 9 ) ] )
# `tokens` is also the plain sequence, [MAX 2 9 ]
name: listops
source: listops
labelled: false
listops: {train: 50000, valid: 2000, test: 2000, max_depth: 4, max_arguments: 5, max_length: 60}
fields:
  tree: {type: tree}
  tokens: {type: leaves, of: tree}
  label: {type: class}
