# Long short-term memory (Hochreiter and Schmidhuber 1997), with a forget gate that starts open.
state: [h, c]
matrices: [W_i, W_f, W_o, W_u, U_i, U_f, U_o, U_u]
vectors: {b_i: 0, b_f: 1, b_o: 0, b_u: 0}
equations:
  i: sigmoid(W_i @ x + U_i @ prev.h + b_i)
  f: sigmoid(W_f @ x + U_f @ prev.h + b_f)
  o: sigmoid(W_o @ x + U_o @ prev.h + b_o)
  u: tanh(W_u @ x + U_u @ prev.h + b_u)
  c: f * prev.c + i * u
  h: o * tanh(c)
