node: flatten
op: flatten
inputs:
  image:
    values:
      - [[[1, 2], [3, 4]]]
      - [[[5, 6], [7, 8]]]
expected: [[1, 2, 3, 4], [5, 6, 7, 8]]
