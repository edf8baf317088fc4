node: projected_lstm
op: recurrence
options: {cell: projected_lstm, size: 6}
levels: {words: {}}
inputs:
  x: {level: words, dims: [6]}
