node: mse
op: mse
levels:
  words: {lengths: [2, 1]}
inputs:
  scores: {level: words, values: [1, 2, 3]}
  target: {level: words, values: [0, 2, 6]}
expected: [1, 0, 9]
