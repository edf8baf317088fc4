node: rescale
op: rescale
levels:
  words: {lengths: [2, 1]}
inputs:
  x: {level: words, values: [1, -1, 2]}
  units: {level: example, values: [[10, 2], [0, 3]]}
expected: [12, 8, 6]
