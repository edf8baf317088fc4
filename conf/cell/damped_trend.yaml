# Exponential smoothing with a damped trend (Gardner and McKenzie 1985). Each unit has its own rates, from slow to fast.
# The input is a value, and 1 or 0 for whether the series has begun.
axes: {part: 2}
inputs: {x: [part]}
state: {level: [size], trend: [size], squares: [size], count: [size]}
vectors:
  alpha: {axes: [size], value: "((floor(index(size) / 2) + 1) / floor((size + 1) / 2)) ** 1.6"}
  beta: {axes: [size], value: "0.15 * (index(size) - 2 * floor(index(size) / 2))"}
  damping: {axes: [], value: 0.85}
equations:
  value: sum(x * (index(part) == 0), part)
  seen: sum(x * (index(part) == 1), part)
  count: prev.count + seen
  expected: prev.level + damping * prev.trend
  error: seen * (value - expected)
  level: expected + max(alpha, 1 / max(count, 1)) * error  # it starts as the mean so far
  trend: damping * prev.trend + (count > 1) * alpha * beta * error
  squares: 0.98 * prev.squares + (count > 1) * error * error
  # How likely each unit's errors are, with older ones forgotten.
  evidence: -17.5 * (1 - exp(-0.02 * count)) * log(squares + 1e-3)
  weight: softmax(evidence, size)
  summary: sum(weight * level, size) * (index(part) == 0) + sum(weight * trend, size) * (index(part) == 1)
output: summary
