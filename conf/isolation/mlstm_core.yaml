node: mlstm_core
op: recurrence
options: {cell: mlstm_core, size: 8}
levels: {words: {}}
inputs:
  x: {level: words, dims: [8]}
  u: {level: words, dims: [8]}
