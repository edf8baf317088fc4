# Replay with: run task=isolate isolation_file=classes.yaml
version: 1
node: classes
op: pool
options: {mode: sum}
levels:
  codes:
    lengths: [8, 7]
inputs:
  thin:
    level: codes
    dims: [6]
    values: inputs/thin
expected: expected
tolerance: {value: 0.0001, gradient: 0.001}
arrays: classes.safetensors
