# tanh(x)
node: tanh
op: tanh
levels:
  words: {lengths: [2, 1]}
inputs:
  x: {level: words, values: [[-1, 0], [1, 2], [-30, 30]]}
expected: [[-0.7615942, 0], [0.7615942, 0.9640276], [-1, 1]]
