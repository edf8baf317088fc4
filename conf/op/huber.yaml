doc: Half the squared difference up to `delta`, and a straight line beyond it (Huber 1964).
inputs: {x: [size], target: [size]}
options:
  delta: {value: 1, min: 1.0e-30, doc: "Where the loss turns straight, in the units that the model sees."}
predicts: numbers
equations:
  error: abs(x - target)
  curved: min(error, delta)
loss: mean(curved * (error - curved / 2), size)
