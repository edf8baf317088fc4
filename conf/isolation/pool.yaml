node: pool
op: pool
options: {mode: mean}
levels:
  words: {lengths: [2, 1]}
inputs:
  x: {level: words, values: [[1, 2], [3, 6], [5, -1]]}
expected: [[2, 4], [5, -1]]
