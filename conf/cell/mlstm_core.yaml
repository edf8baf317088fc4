# The matrix LSTM as xLSTM's block holds it (Beck et al. 2024, "xLSTM: Extended Long Short-Term Memory"). Queries and keys
# come from the convolution x, and values from its input u. Each head is normalised, and the block has the output gate.
axes: {head: 4, key: size / head, value: size / head}
inputs: {x: [head, value], u: null}
state: {C: [head, key, value], n: [head, key], m: [head]}
output: y
matrices:
  W_q: [head, key]
  W_k: [head, key]
  W_v: [head, value]
  W_i: {axes: [head], value: 0}
  W_f: {axes: [head], value: 0}
vectors:
  b_i: 0.1 * normal()
  b_f: {axes: [head], value: "3 + 3 * index(head) / max(head - 1, 1)"}
  gain: 1
  skip: 1
equations:
  q: W_q @ x
  k: (W_k @ x) / sqrt(key)
  log_i: W_i @ x + b_i
  log_f: -softplus(-(W_f @ x + b_f))
  m: max(log_f + prev.m, log_i)
  i: exp(log_i - m)
  f: exp(log_f + prev.m - m)
  C: f * prev.C + i * k * (W_v @ u)
  n: f * prev.n + i * k
  h: sum(C * q, key) / max(abs(sum(n * q, key)), exp(-m))
  y: gain * layer_norm(h, value) + skip * x
