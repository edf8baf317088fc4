node: rnn
op: recurrence
options: {cell: rnn, size: 7}
levels: {words: {}}
inputs:
  x: {level: words, dims: [5]}
