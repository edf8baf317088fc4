# Stochastic gradient descent. `optimizer=sgd` has a momentum, and `optimizer.name=sgd` has none.
name: sgd
lr: 0.1
momentum: 0.9
options: {momentum: 0.0, nesterov: false}
checks: {momentum: 0 <= momentum < 1, nesterov: nesterov <= (momentum > 0)}
state: [velocity]
equations:
  d: g + weight_decay * prev.w
  velocity: momentum * prev.velocity + d
  w: prev.w - lr * where(nesterov, d + momentum * velocity, velocity)
