node: attend
op: attention
options: {heads: 2}
levels: {words: {}, source: {}}
inputs:
  x: {level: words, dims: [6]}
  memory: {level: source, dims: [5]}
