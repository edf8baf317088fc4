# The scalar LSTM (Beck et al. 2024, "xLSTM: Extended Long Short-Term Memory"), with one head. The state m keeps its
# exponential input gate in range.
state: [h, c, n, m]
matrices: [W_i, W_f, W_o, W_z, R_i, R_f, R_o, R_z]
vectors: {b_i: 0, b_f: 1, b_o: 0, b_z: 0}
equations:
  log_i: W_i @ x + R_i @ prev.h + b_i
  log_f: -softplus(-(W_f @ x + R_f @ prev.h + b_f))
  m: max(log_f + prev.m, log_i)
  i: exp(log_i - m)
  f: exp(log_f + prev.m - m)
  z: tanh(W_z @ x + R_z @ prev.h + b_z)
  o: sigmoid(W_o @ x + R_o @ prev.h + b_o)
  c: f * prev.c + i * z
  n: f * prev.n + i
  h: o * c / n
