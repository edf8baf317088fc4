# Each value is one deviation from the mean of its row, so it becomes -1 or 1 before the scale and shift.
node: layer_norm
op: layer_norm
levels:
  words: {lengths: [2, 1]}
inputs:
  x: {level: words, values: [[1, 1, 5, 5], [6, 0, 6, 0], [-2, 2, 2, -2]]}
weights: {weight: 2, bias: 1}
expected: [[-1, -1, 3, 3], [3, -1, 3, -1], [-1, 3, 3, -1]]
