# The gated recurrent unit in PyTorch's form: the reset gate comes after the multiply.
state: [h]
matrices: [W_r, W_z, W_n, U_r, U_z, U_n]
vectors: {b_r: 0, b_z: 0, b_n: 0, b_hn: 0}
equations:
  r: sigmoid(W_r @ x + U_r @ prev.h + b_r)
  z: sigmoid(W_z @ x + U_z @ prev.h + b_z)
  n: tanh(W_n @ x + b_n + r * (U_n @ prev.h + b_hn))
  h: (1 - z) * n + z * prev.h
