# Forecasts by exponential smoothing, with a correction from a small net that all the series share.
nodes:
  smoothing: {block: smoothing, input: [adjusted_steps, adjusted_units]}
  # Offers and holidays move the smoothed forecast itself, so that calibration leaves their effect whole.
  events:    {op: dense, input: adjusted_events, size: 1, bias: false, init: {kind: constant}, lr_factor: 10, weight_decay: 0}
  base:      {op: formula, input: [smoothing, events], formula: "x + y * (index(size) == 0) * sum(x * index(size), size)"}
  first:     {op: dense, input: adjusted_past, size: 64, activation: relu}
  drop:      {op: dropout, input: first, rate: 0.1}
  second:    {op: dense, input: drop, size: 64, activation: relu}
  mixed:     {op: dense, input: adjusted_ahead, size: 16, activation: relu}
  both:      {op: concat, input: [adjusted_ahead, mixed]}
  effect:    {op: dense, input: both, size: 1, init: {kind: constant}, lr_factor: 5, weight_decay: 0}
  steps:     {op: dense_steps, input: [second, effect], steps: "${data.horizon}", init: {kind: constant}}
  forecast:  {op: calibrated_forecast, input: [steps, base, naive_forecasts, steps_ahead, is_intermittent], frozen: true}
  loss:      {op: forecast_error, input: forecast, target: future}
