# log(1 + exp(x))
node: softplus
op: softplus
levels:
  words: {lengths: [2, 1]}
inputs:
  x: {level: words, values: [[-1, 0], [1, 2], [-30, 30]]}
expected: [[0.3132617, 0.6931472], [1.3132617, 2.1269280], [0, 30]]
