# Replay with: run task=isolate isolation_file=hidden.yaml
version: 1
node: hidden
op: dense
options: {size: 6, bias: true, activation: silu, adapter: null}
inputs:
  drop:
    level: example
    dims: [6]
    values: inputs/drop
weights: {weight: weights/weight, bias: weights/bias}
expected: expected
tolerance: {value: 0.0001, gradient: 0.001}
arrays: hidden.safetensors
