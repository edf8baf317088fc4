# A cell that adds up its inputs, in both directions.
node: recurrence
op: recurrence
options: {cell: total, size: 1, direction: both}
cells:
  total:
    state: [h]
    equations: {h: x + prev.h}
levels:
  words: {lengths: [3, 2]}
inputs:
  x: {level: words, values: [1, 2, 4, 8, 16]}
expected: [[1, 7], [3, 6], [7, 4], [8, 24], [24, 16]]
