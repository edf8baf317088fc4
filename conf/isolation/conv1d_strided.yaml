node: conv1d
op: conv1d
options: {size: 1, kernel: 2, dilation: 2, stride: 2, causal: true, bias: false}
levels:
  words: {lengths: [5, 2]}
inputs:
  x: {level: words, values: [1, 2, 3, 4, 5, 6, 7]}
weights: {weight: [[[10, 1]]]}
expected: [1, 13, 35, 6]
