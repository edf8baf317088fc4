doc: As `rescale`, until the callback `calibrate_forecasts` has set its weights. See [forecasting](forecasting.md).
axes: {part: 2}
inputs: {x: [size], units: [part], naive_forecasts: [part], steps_ahead: [], is_intermittent: []}
vectors:
  share: {axes: [], value: 1}        # of the correction x that is kept
  withheld: {axes: [], value: 0}     # the part of that share which an intermittent point forecast goes without
  fallback: {axes: [part], value: 0} # the weights of the last value and the last season
  median: {axes: [size], value: 0}   # 1 for the column that is the point forecast
  stretch: {axes: [size], value: 0}  # each quantile's distance from that, in widths
output: y
equations:
  centre: sum(units * (index(part) == 0), part)
  spread: sum(units * (index(part) == 1), part)
  middle: sum(x * median, size)
  point: (1 - sum(fallback, part)) * (centre + spread * share * middle) + sum(fallback * naive_forecasts, part)
  width: spread * (abs(x - middle) + 0.25 * sqrt(steps_ahead))
  lift: (sum(fallback, part) - 1) * spread * withheld * middle * is_intermittent
  y: point + median * lift + stretch * width + (1 - sum(median, size)) * spread * x
