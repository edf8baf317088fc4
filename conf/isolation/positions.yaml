node: positions
op: positions
options: {kind: learned, length: 40}
levels: {words: {}}
inputs:
  x: {level: words, dims: [5]}
