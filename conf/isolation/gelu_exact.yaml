# x times the normal distribution function of x.
node: gelu_exact
op: gelu_exact
levels:
  words: {lengths: [2, 1]}
inputs:
  x: {level: words, values: [[-1, 0], [1, 2], [-30, 30]]}
expected: [[-0.1586553, 0], [0.8413447, 1.9544997], [0, 30]]
