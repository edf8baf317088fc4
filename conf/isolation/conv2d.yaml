node: conv2d
op: conv2d
options: {size: 1, kernel: 2, stride: 1, padding: 0}
inputs:
  image:
    values:
      - [[[1, 2, 3], [4, 5, 6], [7, 8, 9]]]
      - [[[0, 0, 0], [0, 1, 0], [0, 0, 0]]]
weights:
  weight: [[[[1, 2], [0, -1]]]]
  bias: 1
expected:
  - [[[1, 3], [7, 9]]]
  - [[[0, 1], [3, 2]]]
