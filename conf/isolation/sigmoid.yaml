# 1 / (1 + exp(-x))
node: sigmoid
op: sigmoid
levels:
  words: {lengths: [2, 1]}
inputs:
  x: {level: words, values: [[-1, 0], [1, 2], [-30, 30]]}
expected: [[0.2689414, 0.5], [0.7310586, 0.8807971], [0, 1]]
