# Forecasts with two hidden layers, beside a linear map of the normalised past.
nodes:
  first:    {op: dense, input: past, size: 128, activation: relu}
  drop:     {op: dropout, input: first, rate: 0.1}
  second:   {op: dense, input: drop, size: 128, activation: relu}
  both:     {op: concat, input: [second, past]}
  effect:   {op: dense, input: ahead, size: 1, init: {kind: constant}, lr_factor: 20, weight_decay: 0}
  steps:    {op: dense_steps, input: [both, effect], steps: "${data.horizon}", init: {kind: constant}, lr_factor: 0.2}
  forecast: {op: calibrated_forecast, input: [steps, units, naive_forecasts, steps_ahead, is_intermittent], frozen: true}
  loss:     {op: forecast_error, input: forecast, target: future}
