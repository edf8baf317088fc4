node: pieces
op: select
levels:
  tokens: {}
  words: {}
  pieces: {parent: words}
inputs:
  x: {level: tokens, dims: [5]}
  places: {level: pieces, classes: 6}
