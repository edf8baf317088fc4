# Replay with: run task=isolate isolation_file=thin.yaml
version: 1
node: thin
op: dropout
options: {rate: 0.2}
levels:
  codes:
    lengths: [8, 7]
inputs:
  embed:
    level: codes
    dims: [6]
    values: inputs/embed
expected: expected
tolerance: {value: 0.0001, gradient: 0.001}
arrays: thin.safetensors
