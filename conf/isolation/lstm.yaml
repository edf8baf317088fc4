node: lstm
op: recurrence
options: {cell: lstm, size: 7}
levels: {words: {}}
inputs:
  x: {level: words, dims: [5]}
