node: loss
op: cross_entropy
options: {label_smoothing: 0.2, class_weights: [1, 2, 0.5]}
inputs:
  scores: {dims: [3]}
  label: {classes: 3}
