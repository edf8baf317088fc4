# The plain recurrent net (Elman 1990).
state: [h]
matrices: [W, U]
vectors: {b: 0}
equations:
  h: tanh(W @ x + U @ prev.h + b)
