node: layer_norm
op: layer_norm
options: {eps: 0.5}
levels: {words: {}}
inputs:
  x: {level: words, dims: [7]}
