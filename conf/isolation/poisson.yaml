node: poisson
op: poisson
inputs:
  log_mean: {values: [[1, 0, -1], [0.5, 2, 0]]}
  counts: {values: [[0, 2, 5], [1, 0, 3]]}
expected: [4.8556, 3.776512]
