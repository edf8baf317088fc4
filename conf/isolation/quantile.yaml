node: quantile
op: quantile
options: {quantiles: [0.5, 0.9]}
levels:
  words: {lengths: [2, 1]}
inputs:
  scores: {level: words, values: [[1, 2], [1, 4], [5, 6]]}
  target: {level: words, values: [3, 2, 4]}
expected: [0.95, 0.35, 0.35]
