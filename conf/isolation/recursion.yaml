# A cell that adds up each subtree. The trees are ((1 2) 4) and (8).
node: recursion
op: recursion
options: {cell: total, size: 1}
cells:
  total:
    state: [h]
    equations: {h: x + left.h + right.h}
levels:
  words: {lengths: [3, 1]}
  nodes: {leaves: words, parents: [[2, 2, 4, 4, -1], [-1]]}
inputs:
  x: {level: words, values: [1, 2, 4, 8]}
  tree: {level: nodes, classes: 1}
expected: [1, 2, 3, 4, 7, 8]
