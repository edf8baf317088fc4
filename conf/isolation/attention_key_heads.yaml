node: attend
op: attention
options: {heads: 4, key_heads: 2, causal: true}
levels: {words: {}}
inputs:
  x: {level: words, dims: [12]}
