node: pool
op: pool
options: {mode: attention}
levels: {words: {}}
inputs:
  x: {level: words, dims: [5]}
