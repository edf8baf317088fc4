node: calibrated_forecast
op: calibrated_forecast
levels:
  ahead: {lengths: [1, 1]}
inputs:
  x: {level: ahead, values: [[-1, 0.5, 2], [-2, 0, 1]]}
  units: {level: ahead, values: [[10, 2], [20, 1]]}
  naive_forecasts: {level: ahead, values: [[9, 8], [9, 7]]}
  steps_ahead: {level: ahead, values: [1, 2]}
  is_intermittent: {level: ahead, values: [0, 1]}
