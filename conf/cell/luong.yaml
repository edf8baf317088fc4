# An LSTM decoder that attends by dot products and is fed its last output (Luong, Pham and Manning 2015, "Effective
# Approaches to Attention-based Neural Machine Translation"). The source must be as wide as `size`.
inputs: [x, source]
attends: [source]
state: [h, c, out]
output: out
matrices: [W_i, W_f, W_o, W_u, U_i, U_f, U_o, U_u, V_i, V_f, V_o, V_u, W_c, W_h]
vectors: {b_i: 0, b_f: 1, b_o: 0, b_u: 0}
equations:
  i: sigmoid(W_i @ x + U_i @ prev.h + V_i @ prev.out + b_i)
  f: sigmoid(W_f @ x + U_f @ prev.h + V_f @ prev.out + b_f)
  o: sigmoid(W_o @ x + U_o @ prev.h + V_o @ prev.out + b_o)
  u: tanh(W_u @ x + U_u @ prev.h + V_u @ prev.out + b_u)
  c: f * prev.c + i * u
  h: o * tanh(c)
  a: softmax(sum(source * h, size))
  context: sum(a * source)
  out: tanh(W_c @ context + W_h @ h)
