# The mean square of (3, 4) is 12.5, and with eps it is 25.
node: rms_norm
op: rms_norm
options: {eps: 12.5}
inputs:
  x: {values: [[3, 4], [0, 0]]}
expected: [[0.6, 0.8], [0, 0]]
