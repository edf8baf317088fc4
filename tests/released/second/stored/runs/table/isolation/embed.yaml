# Replay with: run task=isolate isolation_file=embed.yaml
version: 1
node: embed
op: embedding
options:
  size: 6
  one_hot: false
  pretrained: null
  init:
    weight: {kind: normal, scale: 0.01, value: 0.0}
levels:
  codes:
    lengths: [8, 7]
inputs:
  codes: {level: codes, classes: 13, values: inputs/codes}
weights: {weight: weights/weight}
expected: expected
tolerance: {value: 0.0001, gradient: 0.001}
arrays: embed.safetensors
