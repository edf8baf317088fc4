# Replay with: run task=isolate isolation_file=loss.yaml
version: 1
node: loss
op: cross_entropy
options: {weight: 1.0, class_weights: null}
levels:
  words:
    lengths: [4, 6]
  tree:
    parents:
    - [6, 5, 4, 4, 5, 6, -1]
    - [2, 2, 4, 4, 10, 7, 7, 9, 9, 10, -1]
    leaves: words
inputs:
  logits:
    level: tree
    dims: [3]
    values: inputs/logits
  labels: {level: tree, classes: 3, values: inputs/labels}
expected: expected
tolerance: {value: 0.0001, gradient: 0.001}
arrays: loss.safetensors
