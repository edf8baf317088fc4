node: peephole
op: recurrence
options: {cell: peephole, size: 7}
levels: {words: {}}
inputs:
  x: {level: words, dims: [5]}
