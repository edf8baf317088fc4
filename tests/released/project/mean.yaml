node: mean
op: pool
options: {mode: mean}
levels:
  words: {lengths: [2, 1]}        # two examples, of two words and of one
inputs:
  x: {level: words, values: [[1, 2], [3, 6], [5, -1]]}
expected: [[2, 4], [5, -1]]
tolerance: {value: 1e-6}
