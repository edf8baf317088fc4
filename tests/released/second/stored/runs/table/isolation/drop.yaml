# Replay with: run task=isolate isolation_file=drop.yaml
version: 1
node: drop
op: dropout
options: {rate: 0.1}
inputs:
  active:
    level: example
    dims: [6]
    values: inputs/active
expected: expected
tolerance: {value: 0.0001, gradient: 0.001}
arrays: drop.safetensors
