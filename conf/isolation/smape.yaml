node: smape
op: smape
levels:
  words: {lengths: [2, 1]}
inputs:
  scores: {level: words, values: [1, 2.5, 3]}
  target: {level: words, values: [3, 2, 5]}
expected: [1, 0.222222, 0.5]
