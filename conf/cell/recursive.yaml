# The plain recursive net, for binary trees.
state: [h]
matrices: [W, L, R]
vectors: {b: 0}
equations:
  h: tanh(W @ x + L @ left.h + R @ right.h + b)
