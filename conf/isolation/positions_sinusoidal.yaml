# The sine and cosine of each place.
node: positions
op: positions
options: {kind: sinusoidal}
levels:
  words: {lengths: [2, 1]}
inputs:
  x: {level: words, values: [[0, 0], [0, 0], [1, 1]]}
expected: [[0, 1], [0.841471, 0.540302], [1, 2]]
