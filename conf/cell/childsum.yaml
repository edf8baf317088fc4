# The child-sum TreeLSTM (Tai, Socher and Manning 2015), for any number of children.
state: [h, c]
matrices: [W_i, W_f, W_o, W_u, U_i, U_f, U_o, U_u]
vectors: {b_i: 0, b_f: 1, b_o: 0, b_u: 0}
equations:
  below: sum(child.h)
  i: sigmoid(W_i @ x + U_i @ below + b_i)
  f: sigmoid(W_f @ x + U_f @ child.h + b_f)
  o: sigmoid(W_o @ x + U_o @ below + b_o)
  u: tanh(W_u @ x + U_u @ below + b_u)
  c: i * u + sum(f * child.c)
  h: o * tanh(c)
