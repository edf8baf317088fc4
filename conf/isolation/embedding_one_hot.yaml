node: embedding
op: embedding
options: {one_hot: true}
levels:
  words: {lengths: [2, 1]}
inputs:
  ids: {level: words, classes: 3, values: [2, 0, 2]}
expected: [[0, 0, 1], [1, 0, 0], [0, 0, 1]]
