node: rocket
op: rocket
options: {dilations: [1, 3], kernels: 3}
levels: {words: {}}
inputs:
  x: {level: words, dims: [5]}
