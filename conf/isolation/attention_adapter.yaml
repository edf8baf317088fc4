node: attend
op: attention
options: {heads: 2, bias: true, adapter: 2}
levels: {words: {}}
inputs:
  x: {level: words, dims: [6]}
