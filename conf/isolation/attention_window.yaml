node: attend
op: attention
options: {heads: 2, window: 2}
levels: {words: {}}
inputs:
  x: {level: words, dims: [12]}
