node: layer_norm_lstm
op: recurrence
options: {cell: layer_norm_lstm, size: 7}
levels: {words: {}}
inputs:
  x: {level: words, dims: [5]}
