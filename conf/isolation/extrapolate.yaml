node: extrapolate
op: extrapolate
options: {damping: 0.5}
levels:
  ahead: {lengths: [1, 1]}
inputs:
  units: {level: ahead, values: [[10, 2], [20, 2]]}
  state: {level: example, values: [[1, 4], [1, 4]]}
  steps_ahead: {level: ahead, values: [1, 2]}
expected: [[16, 2], [28, 2]]
