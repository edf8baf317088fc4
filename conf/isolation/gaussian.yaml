node: gaussian
op: gaussian
inputs:
  mean: {values: [[1, 0, -1], [0.5, 2, 0]]}
  log_variance: {values: [[0, 1, 0.5], [2, 0, 1]]}
  target: {values: [[0, 2, 5], [1, 0, 3]]}
expected: [5.220042, 2.643063]
