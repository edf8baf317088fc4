# An LSTM whose gates also see the cell state (Gers and Schmidhuber 2000).
state: [h, c]
matrices: [W_i, W_f, W_o, W_u, U_i, U_f, U_o, U_u]
vectors: {b_i: 0, b_f: 1, b_o: 0, b_u: 0, p_i: 0, p_f: 0, p_o: 0}
equations:
  i: sigmoid(W_i @ x + U_i @ prev.h + p_i * prev.c + b_i)
  f: sigmoid(W_f @ x + U_f @ prev.h + p_f * prev.c + b_f)
  u: tanh(W_u @ x + U_u @ prev.h + b_u)
  c: f * prev.c + i * u
  o: sigmoid(W_o @ x + U_o @ prev.h + p_o * c + b_o)
  h: o * tanh(c)
