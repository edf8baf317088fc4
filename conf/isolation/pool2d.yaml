node: pool2d
op: pool2d
options: {mode: max, kernel: 2, stride: 2}
inputs:
  image:
    values:
      - [[[1, 2, 8, 3], [4, 0, 5, 6]]]
      - [[[-1, -2, 0, 1], [-3, -4, 2, 7]]]
expected:
  - [[[4, 8]]]
  - [[[-1, 7]]]
