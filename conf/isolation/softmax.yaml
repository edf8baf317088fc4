# For two scores, the sigmoid of their difference.
node: softmax
op: softmax
levels:
  words: {lengths: [2, 1]}
inputs:
  x: {level: words, values: [[-1, 0], [1, 2], [-30, 30]]}
expected: [[0.2689414, 0.7310586], [0.2689414, 0.7310586], [0, 1]]
