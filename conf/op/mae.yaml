doc: The mean absolute difference from a target of numbers. Rows with no target add nothing.
inputs: {x: [size], target: [size]}
predicts: numbers
loss: mean(abs(x - target), size)
