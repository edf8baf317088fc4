# Adam, with the weight decay applied to the weights rather than added to the gradient.
# Loshchilov and Hutter (2019), "Decoupled Weight Decay Regularization".
name: adamw
lr: 0.001
weight_decay: 0.01
options: {beta1: 0.9, beta2: 0.999, eps: 1.0e-8}
checks: {beta1: 0 <= beta1 < 1, beta2: 0 <= beta2 < 1, eps: eps >= 1e-37}
state: [mean, squares]
equations:
  mean: beta1 * prev.mean + (1 - beta1) * g
  squares: beta2 * prev.squares + (1 - beta2) * g**2
  w: (1 - lr * weight_decay) * prev.w - lr / (1 - beta1**step) * mean / (sqrt(squares) / sqrt(1 - beta2**step) + eps)
