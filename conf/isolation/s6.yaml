node: s6
op: recurrence
options: {cell: s6, size: 6}
levels: {words: {}}
inputs:
  x: {level: words, dims: [6]}
