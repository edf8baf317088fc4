# Jordan et al. (2024), "Muon: An optimizer for hidden layers in neural networks". A matrix follows its momentum, made
# nearly orthogonal. Vectors and embeddings follow AdamW, at `adam_factor` times the rate.
name: muon
lr: 0.02
weight_decay: 0.1
options: {momentum: 0.95, nesterov: true, adam_factor: 0.15, beta1: 0.9, beta2: 0.999, eps: 1.0e-8}
checks:
  momentum: 0 <= momentum < 1
  adam_factor: adam_factor >= 0
  beta1: 0 <= beta1 < 1
  beta2: 0 <= beta2 < 1
  eps: eps >= 1e-37
state: [velocity, mean, squares]
equations:
  velocity: momentum * prev.velocity + (1 - momentum) * g
  direction: orthogonalize(where(nesterov, momentum * velocity + (1 - momentum) * g, velocity))
  mean: beta1 * prev.mean + (1 - beta1) * g
  squares: beta2 * prev.squares + (1 - beta2) * g**2
  adam: mean / (1 - beta1**step) / (sqrt(squares / (1 - beta2**step)) + eps)
  change: where(is_matrix, sqrt(max(1, outputs / inputs)) * direction, adam)
  w: prev.w - lr * where(is_matrix, 1, adam_factor) * (change + weight_decay * prev.w)
