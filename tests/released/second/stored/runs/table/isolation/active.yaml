# Replay with: run task=isolate isolation_file=active.yaml
version: 1
node: active
op: silu
inputs:
  row:
    level: example
    dims: [6]
    values: inputs/row
expected: expected
tolerance: {value: 0.0001, gradient: 0.001}
arrays: active.safetensors
