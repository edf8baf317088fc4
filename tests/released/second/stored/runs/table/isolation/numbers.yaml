# Replay with: run task=isolate isolation_file=numbers.yaml
version: 1
node: numbers
op: dense
options: {size: 6, bias: true, activation: none, adapter: null}
inputs:
  features:
    level: example
    dims: [10]
    values: inputs/features
weights: {weight: weights/weight, bias: weights/bias}
expected: expected
tolerance: {value: 0.0001, gradient: 0.001}
arrays: numbers.safetensors
