# The sum of each word and its neighbours, which stops at the ends of its own sequence.
node: conv1d
op: conv1d
options: {size: 1, kernel: 3}
levels:
  words: {lengths: [3, 2]}
inputs:
  x: {level: words, values: [1, 2, 4, 8, 16]}
weights: {weight: 1, bias: 0}
expected: [3, 7, 6, 24, 24]
