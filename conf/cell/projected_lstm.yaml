# The LSTM with a projection (Sak, Senior and Beaufays 2014, "Long Short-Term Memory Based Recurrent Neural Network
# Architectures for Large Vocabulary Speech Recognition").
axes: {projection: size // 2}
state: {h: [projection], c: [size]}
matrices: {W_i: [size], W_f: [size], W_o: [size], W_u: [size], U_i: [size], U_f: [size], U_o: [size], U_u: [size], P: [projection]}
vectors: {b_i: 0, b_f: 1, b_o: 0, b_u: 0}
equations:
  i: sigmoid(W_i @ x + U_i @ prev.h + b_i)
  f: sigmoid(W_f @ x + U_f @ prev.h + b_f)
  o: sigmoid(W_o @ x + U_o @ prev.h + b_o)
  u: tanh(W_u @ x + U_u @ prev.h + b_u)
  c: f * prev.c + i * u
  h: P @ (o * tanh(c))
