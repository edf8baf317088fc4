doc: The mean squared difference from a target of numbers. Rows with no target add nothing.
inputs: {x: [size], target: [size]}
predicts: numbers
loss: mean((x - target) ** 2, size)
