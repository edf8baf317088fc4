node: gru
op: recurrence
options: {cell: gru, size: 7}
levels: {words: {}}
inputs:
  x: {level: words, dims: [5]}
