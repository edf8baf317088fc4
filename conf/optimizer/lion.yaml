# Chen et al. (2023), "Symbolic Discovery of Optimization Algorithms". Each step moves each number by the rate itself.
name: lion
lr: 1.0e-4
options: {beta1: 0.9, beta2: 0.99}
checks: {beta1: 0 <= beta1 < 1, beta2: 0 <= beta2 < 1}
state: [m]
equations:
  m: beta2 * prev.m + (1 - beta2) * g
  w: prev.w - lr * (sign(beta1 * prev.m + (1 - beta1) * g) + weight_decay * prev.w)
