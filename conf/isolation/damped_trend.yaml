node: damped_trend
op: recurrence
options: {cell: damped_trend, size: 4}
levels: {steps: {lengths: [4, 2]}}
inputs:
  x: {level: steps, values: [[0, 0], [1, 1], [3, 1], [2, 1], [-1, 1], [0.5, 1]]}
