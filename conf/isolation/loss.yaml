node: loss
op: loss
options: {formula: "sum(x * y, size)"}
inputs:
  a: {values: [[1, 0, -1], [0.5, 2, 0]]}
  b: {values: [[0, 1, 0.5], [2, 0, 1]]}
expected: [-0.5, 1.0]
