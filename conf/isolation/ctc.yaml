node: ctc
op: ctc
levels: {frames: {}, labels: {}}
inputs:
  scores: {level: frames, dims: [4]}
  target: {level: labels, classes: 4}
