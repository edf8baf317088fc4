node: lru
op: recurrence
options: {cell: lru, size: 5}
levels: {words: {}}
inputs:
  x: {level: words, dims: [5]}
