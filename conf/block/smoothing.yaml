# Forecasts the seasonally adjusted series by exponential smoothing, and gives that as the units for a net's correction.
inputs: [steps, units]
args:
  size: 16
  damping: 0.85
nodes:
  smooth: {op: recurrence, input: steps, cell: damped_trend, size: $size, init: {damping: $damping}, frozen: true}
  last:   {op: pool, input: smooth, mode: last}
  out:    {op: extrapolate, input: [units, last, steps_ahead], damping: $damping}
