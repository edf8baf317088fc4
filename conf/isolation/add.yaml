node: add
op: add
levels:
  words: {lengths: [2, 1]}
inputs:
  a: {level: words, values: [[1, 2], [3, 4], [5, 6]]}
  b: {level: words, values: [[2, 0], [-1, 1], [0.5, 3]]}
expected: [[3, 2], [2, 5], [5.5, 9]]
