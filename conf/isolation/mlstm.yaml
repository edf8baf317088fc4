node: mlstm
op: recurrence
options: {cell: mlstm, size: 8}
levels: {words: {}}
inputs:
  x: {level: words, dims: [8]}
