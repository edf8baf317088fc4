node: dense
op: dense
options: {size: 2}
levels:
  words: {lengths: [2, 1]}
inputs:
  x: {level: words, values: [[1, 0, 0], [1, 2, 3], [0, -1, 1]]}
weights:
  weight: [[1, 2, 3], [0, -1, 1]]
  bias: [10, 20]
expected: [[11, 20], [24, 21], [11, 22]]
