# Kingma and Ba (2015), "Adam: A Method for Stochastic Optimization".
name: adam
lr: 0.001
options: {beta1: 0.9, beta2: 0.999, eps: 1.0e-8}
checks: {beta1: 0 <= beta1 < 1, beta2: 0 <= beta2 < 1, eps: eps >= 1e-37}
state: [mean, squares]
equations:
  d: g + weight_decay * prev.w
  mean: beta1 * prev.mean + (1 - beta1) * d
  squares: beta2 * prev.squares + (1 - beta2) * d**2
  w: prev.w - lr / (1 - beta1**step) * mean / (sqrt(squares) / sqrt(1 - beta2**step) + eps)
