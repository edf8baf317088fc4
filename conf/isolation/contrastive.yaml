node: contrastive
op: contrastive
options: {scale: 5}
inputs:
  anchor: {values: [[1, 0, -1], [0.5, 2, 0]]}
  positive: {values: [[0, 1, 0.5], [2, 0, 1]]}
expected: [3.203736, 3.291851]
