# A GRU decoder with additive attention (Bahdanau, Cho and Bengio 2015, "Neural Machine Translation by Jointly Learning
# to Align and Translate"). Its output has tanh in place of the paper's maxout.
inputs: [x, source]
attends: [source]
state: [h]
output: out
matrices: [W_a, U_a, W_r, W_z, W_n, W_o, U_r, U_z, U_n, U_o, C_r, C_z, C_n, C_o]
vectors: {v: 0, b_a: 0, b_r: 0, b_z: 0, b_n: 0, b_o: 0}
equations:
  a: softmax(sum(v * tanh(W_a @ prev.h + U_a @ source + b_a), size))
  context: sum(a * source)
  r: sigmoid(W_r @ x + U_r @ prev.h + C_r @ context + b_r)
  z: sigmoid(W_z @ x + U_z @ prev.h + C_z @ context + b_z)
  n: tanh(W_n @ x + U_n @ (r * prev.h) + C_n @ context + b_n)
  h: (1 - z) * prev.h + z * n
  out: tanh(W_o @ x + U_o @ h + C_o @ context + b_o)
