node: attend
op: attention
options: {heads: 2, dropout: 0.5}
levels: {words: {}}
inputs:
  x: {level: words, dims: [12]}
