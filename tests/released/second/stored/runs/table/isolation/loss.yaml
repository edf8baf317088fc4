# Replay with: run task=isolate isolation_file=loss.yaml
version: 1
node: loss
op: cross_entropy
options: {weight: 1.0, class_weights: null, label_smoothing: 0.0}
inputs:
  scores:
    level: example
    dims: [2]
    values: inputs/scores
  label: {level: example, classes: 2, values: inputs/label}
expected: expected
tolerance: {value: 0.0001, gradient: 0.001}
arrays: loss.safetensors
