# An LSTM with layer normalisation (Ba, Kiros and Hinton 2016) on each gate and on the cell state.
state: [h, c]
matrices: [W_i, W_f, W_o, W_u, U_i, U_f, U_o, U_u]
vectors: {b_i: 0, b_f: 1, b_o: 0, b_u: 0, b_c: 0, g_i: 1, g_f: 1, g_o: 1, g_u: 1, g_c: 1}
equations:
  i: sigmoid(g_i * layer_norm(W_i @ x + U_i @ prev.h) + b_i)
  f: sigmoid(g_f * layer_norm(W_f @ x + U_f @ prev.h) + b_f)
  o: sigmoid(g_o * layer_norm(W_o @ x + U_o @ prev.h) + b_o)
  u: tanh(g_u * layer_norm(W_u @ x + U_u @ prev.h) + b_u)
  c: f * prev.c + i * u
  h: o * tanh(g_c * layer_norm(c) + b_c)
