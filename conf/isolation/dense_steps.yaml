node: dense_steps
op: dense_steps
options: {steps: 2}
levels:
  words: {lengths: [2, 1]}
inputs:
  x: {level: example, values: [1, 2]}
  base: {level: words, values: [10, 20, 30]}
weights:
  weight: [[1], [3]]
  bias: [0, 1]
expected: [11, 24, 32]
