# The matrix LSTM (Beck et al. 2024, "xLSTM: Extended Long Short-Term Memory"). The state m keeps the gates in range.
axes: {head: 4, key: size / head, value: size / head}
state: {C: [head, key, value], n: [head, key], m: [head]}
output: h
matrices: {W_q: [head, key], W_k: [head, key], W_v: [head, value], W_o: [head, value], W_i: [head], W_f: [head]}
vectors: {b_q: 0, b_k: 0, b_v: 0, b_o: 0, b_i: 0, b_f: 3}
equations:
  q: W_q @ x + b_q
  k: (W_k @ x) / sqrt(key) + b_k
  v: W_v @ x + b_v
  log_i: W_i @ x + b_i
  log_f: -softplus(-(W_f @ x + b_f))
  m: max(log_f + prev.m, log_i)
  i: exp(log_i - m)
  f: exp(log_f + prev.m - m)
  C: f * prev.C + i * k * v
  n: f * prev.n + i * k
  o: sigmoid(W_o @ x + b_o)
  h: o * sum(C * q, key) / max(abs(sum(n * q, key)), exp(-m))
