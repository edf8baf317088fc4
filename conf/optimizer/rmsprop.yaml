# Divides the gradient by a moving average of its size.
name: rmsprop
lr: 0.001
options: {alpha: 0.99, eps: 1.0e-8, momentum: 0.0}
checks: {alpha: 0 <= alpha < 1, eps: eps >= 1e-37, momentum: 0 <= momentum < 1}
state: [squares, velocity]
equations:
  d: g + weight_decay * prev.w
  squares: alpha * prev.squares + (1 - alpha) * d**2
  velocity: momentum * prev.velocity + d / (sqrt(squares) + eps)
  w: prev.w - lr * velocity
