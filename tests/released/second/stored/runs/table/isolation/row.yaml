# Replay with: run task=isolate isolation_file=row.yaml
version: 1
node: row
op: add
inputs:
  numbers:
    level: example
    dims: [6]
    values: inputs/numbers
  classes:
    level: example
    dims: [6]
    values: inputs/classes
expected: expected
tolerance: {value: 0.0001, gradient: 0.001}
arrays: row.safetensors
