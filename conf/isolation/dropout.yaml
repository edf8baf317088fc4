# In evaluation mode, dropout changes nothing.
node: dropout
op: dropout
options: {rate: 0.5}
levels:
  words: {lengths: [2, 1]}
inputs:
  x: {level: words, values: [[-1, 0], [1, 2], [-30, 30]]}
expected: [[-1, 0], [1, 2], [-30, 30]]
