doc: The element-wise product of its inputs.
inputs: [x, y]
folds: true
output: x * y
