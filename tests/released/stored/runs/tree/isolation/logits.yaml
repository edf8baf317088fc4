# Replay with: run task=isolate isolation_file=logits.yaml
version: 1
node: logits
op: dense
options: {size: 3, bias: true, activation: none}
levels:
  words:
    lengths: [4, 6]
  tree:
    parents:
    - [6, 5, 4, 4, 5, 6, -1]
    - [2, 2, 4, 4, 10, 7, 7, 9, 9, 10, -1]
    leaves: words
inputs:
  rnn:
    level: tree
    dims: [4]
    values: inputs/rnn
weights: {weight: weights/weight, bias: weights/bias}
expected: expected
tolerance: {value: 0.0001, gradient: 0.001}
arrays: logits.safetensors
