node: positions
op: positions
options: {kind: learned, length: 40, bias: true}
levels: {words: {}}
inputs:
  x: {level: words, dims: [5]}
