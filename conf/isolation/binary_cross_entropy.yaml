# softplus(score) - target * score
node: binary_cross_entropy
op: binary_cross_entropy
levels:
  words: {lengths: [2, 1]}
inputs:
  scores: {level: words, values: [0, 1, 1]}
  target: {level: words, values: [1, 1, 0]}
expected: [0.6931472, 0.3132617, 1.3132617]
