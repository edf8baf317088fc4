# In evaluation mode: (x - running_mean) / sqrt(running_var) * weight + bias.
node: batch_norm
op: batch_norm
levels:
  words: {lengths: [2, 1]}
inputs:
  x: {level: words, values: [[1, 2], [3, 5], [7, -1]]}
weights: {running_mean: [1, 2], running_var: [4, 9], weight: [1, 2], bias: [0, 1]}
expected: [[0, 1], [1, 3], [3, -1]]
