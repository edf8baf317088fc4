# Characters within words within examples: one result for each word.
node: pool
op: pool
options: {mode: max}
levels:
  words: {lengths: [2, 1]}
  chars: {parent: words, lengths: [2, 1, 3]}
inputs:
  x: {level: chars, values: [-3, -2, 4, 1, 6, 5]}
expected: [-2, 4, 6]
