node: embedding
op: embedding
options: {size: 2}
levels:
  words: {lengths: [2, 1]}
inputs:
  ids: {level: words, classes: 3, values: [2, 0, 2]}
weights:
  weight: [[1, 2], [3, 4], [5, 6]]
expected: [[5, 6], [1, 2], [5, 6]]
