node: gated_linear_attention
op: recurrence
options: {cell: gated_linear_attention, size: 8}
levels: {words: {}}
inputs:
  x: {level: words, dims: [8]}
