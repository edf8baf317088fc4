# Forecasts from the last state of a GRU that reads the past a patch at a time.
nodes:
  embed:    {op: dense, input: patches, size: 64}
  rnn:      {op: recurrence, input: embed, cell: gru, size: 128}
  state:    {op: pool, input: rnn, mode: last}
  effect:   {op: dense, input: ahead, size: 1, init: {kind: constant}, lr_factor: 20, weight_decay: 0}
  steps:    {op: dense_steps, input: [state, effect], steps: "${data.horizon}", init: {kind: constant}, lr_factor: 0.2}
  forecast: {op: calibrated_forecast, input: [steps, units, naive_forecasts, steps_ahead, is_intermittent], frozen: true}
  loss:     {op: forecast_error, input: forecast, target: future}
