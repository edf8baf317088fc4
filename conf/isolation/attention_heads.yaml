node: attend
op: attention
options: {heads: 3, size: 15, bias: true}
levels: {words: {}}
inputs:
  x: {level: words, dims: [12]}
