node: crf
op: crf
levels: {words: {}}
inputs:
  scores: {level: words, dims: [4]}
  target: {level: words, classes: 4}
