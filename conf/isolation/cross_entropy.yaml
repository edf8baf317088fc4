# log 2; log(1 + 1/e); and nothing for the unlabelled row.
node: cross_entropy
op: cross_entropy
levels:
  words: {lengths: [2, 1]}
inputs:
  scores: {level: words, values: [[0, 0], [1, 2], [3, 4]]}
  target: {level: words, classes: 2, values: [0, 1, -1]}
expected: [0.6931472, 0.3132617, 0]
