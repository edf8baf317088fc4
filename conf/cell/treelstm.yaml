# The binary TreeLSTM (Tai, Socher and Manning 2015). L reads the left child, and R the right.
state: [h, c]
matrices: [W_i, W_f, W_o, W_u, L_i, L_l, L_r, L_o, L_u, R_i, R_l, R_r, R_o, R_u]
vectors: {b_i: 0, b_f: 1, b_o: 0, b_u: 0}
equations:
  i: sigmoid(W_i @ x + L_i @ left.h + R_i @ right.h + b_i)
  f_left: sigmoid(W_f @ x + L_l @ left.h + R_l @ right.h + b_f)
  f_right: sigmoid(W_f @ x + L_r @ left.h + R_r @ right.h + b_f)
  o: sigmoid(W_o @ x + L_o @ left.h + R_o @ right.h + b_o)
  u: tanh(W_u @ x + L_u @ left.h + R_u @ right.h + b_u)
  c: i * u + f_left * left.c + f_right * right.c
  h: o * tanh(c)
