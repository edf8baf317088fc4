doc: Sigmoid and cross-entropy, for targets from 0 to 1, or for two classes from one score.
inputs: {x: [size], target: [size]}
options:
  positive_weight: {value: 1, min: 0, doc: The weight of the positive class.}
predicts: flags
target_range: [0, 1]
loss: mean((1 - target) * x + (1 + (positive_weight - 1) * target) * softplus(-x), size)
prediction: sigmoid(x)
