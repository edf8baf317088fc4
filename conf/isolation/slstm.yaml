node: slstm
op: recurrence
options: {cell: slstm, size: 5}
levels: {words: {}}
inputs:
  x: {level: words, dims: [5]}
