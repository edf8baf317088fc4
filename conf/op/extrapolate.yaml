doc: Moves the centre of a forecast's `units` by a smoothed level and damped trend, which `state` holds in those units.
axes: {part: 2}
inputs: {units: [part], state: [part], steps_ahead: []}
options:
  damping: {value: 0.85, min: 0.001, max: 0.999, doc: The share of the trend that is left after each step.}
equations:
  level: sum(state * (index(part) == 0), part)
  trend: sum(state * (index(part) == 1), part)
  spread: sum(units * (index(part) == 1), part)
  reach: damping * (1 - exp(steps_ahead * log(damping))) / (1 - damping)
output: units + (index(part) == 0) * spread * (level + reach * trend)
