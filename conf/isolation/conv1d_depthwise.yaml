node: conv1d
op: conv1d
options: {size: 7, kernel: 4, causal: true, depthwise: true}
levels: {words: {}}
inputs:
  x: {level: words, dims: [7]}
