# x * sigmoid(x)
node: silu
op: silu
levels:
  words: {lengths: [2, 1]}
inputs:
  x: {level: words, values: [[-1, 0], [1, 2], [-30, 30]]}
expected: [[-0.2689414, 0], [0.7310586, 1.7615942], [0, 30]]
