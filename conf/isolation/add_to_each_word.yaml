# An input with one row for each example is repeated for each of its words.
node: add
op: add
levels:
  words: {lengths: [2, 1]}
inputs:
  words: {level: words, values: [1, 2, 3]}
  sentence: {values: [10, 20]}
expected: [11, 12, 23]
