node: adapted
op: dense
options: {size: 7, adapter: 2, activation: tanh}
levels: {words: {}}
inputs:
  x: {level: words, dims: [5]}
