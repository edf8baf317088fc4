# Duchi, Hazan and Singer (2011), "Adaptive Subgradient Methods for Online Learning and Stochastic Optimization".
name: adagrad
lr: 0.01
options: {eps: 1.0e-10}
checks: {eps: eps >= 1e-37}
state: [squares]
equations:
  d: g + weight_decay * prev.w
  squares: prev.squares + d**2
  w: prev.w - lr * d / (sqrt(squares) + eps)
