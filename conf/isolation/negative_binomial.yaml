node: negative_binomial
op: negative_binomial
inputs:
  log_mean: {values: [[1, 0, -1], [0.5, 2, 0]]}
  log_dispersion: {values: [[0, 1, 0.5], [2, 0, 1]]}
  counts: {values: [[0, 2, 5], [1, 0, 3]]}
expected: [3.335298, 2.531414]
