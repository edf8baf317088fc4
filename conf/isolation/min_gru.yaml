node: min_gru
op: recurrence
options: {cell: min_gru, size: 5}
levels: {words: {}}
inputs:
  x: {level: words, dims: [5]}
