# max(x, 0). The kink at zero is left out of the gradient check.
node: relu
op: relu
levels:
  words: {lengths: [2, 1]}
inputs:
  x: {level: words, values: [[-1, 0], [1, 2], [-30, 30]]}
expected: [[0, 0], [1, 2], [0, 30]]
