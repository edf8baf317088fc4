node: forecast_error
op: forecast_error
levels:
  ahead: {lengths: [2, 1]}
inputs:
  scores: {level: ahead, values: [1, 2.5, 3]}
  is_intermittent: {level: ahead, values: [0, 0, 1]}
  target: {level: ahead, values: [3, 2, 5]}
expected: [2, 0.5, 4]
