node: distillation
op: distillation
inputs:
  student: {values: [[1, 0, -1], [0.5, 2, 0]]}
  teacher: {values: [[0, 1, 0.5], [2, 0, 1]]}
expected: [0.553121, 1.107056]
