node: treelstm
op: recursion
options: {cell: treelstm, size: 7}
levels:
  words: {}
  nodes: {leaves: words}
inputs:
  x: {level: words, dims: [5]}
  tree: {level: nodes, classes: 1}
