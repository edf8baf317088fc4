node: attend
op: attention
options: {heads: 2, rotary: true, rotary_base: 100}
levels: {words: {}}
inputs:
  x: {level: words, dims: [12]}
