node: focal
op: focal
inputs:
  scores: {values: [[1, 0, -1], [0.5, 2, 0]]}
  label: {classes: 3, values: [0, 2]}
expected: [0.045678, 1.869711]
