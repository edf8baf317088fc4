node: childsum
op: recursion
options: {cell: childsum, size: 7}
levels:
  nodes: {tree: true}
inputs:
  x: {level: nodes, dims: [5]}
