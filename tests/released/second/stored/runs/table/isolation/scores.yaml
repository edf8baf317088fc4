# Replay with: run task=isolate isolation_file=scores.yaml
version: 1
node: scores
op: dense
options: {size: 2, bias: true, activation: none, adapter: null}
inputs:
  hidden:
    level: example
    dims: [6]
    values: inputs/hidden
weights: {weight: weights/weight, bias: weights/bias}
expected: expected
tolerance: {value: 0.0001, gradient: 0.001}
arrays: scores.safetensors
