# Replay with: run task=isolate isolation_file=rnn.yaml
version: 1
node: rnn
op: recursion
options: {cell: treelstm, size: 4}
cells:
  treelstm:
    state: [h, c]
    matrices: [W_i, W_f, W_o, W_u, L_i, L_l, L_r, L_o, L_u, R_i, R_l, R_r, R_o, R_u]
    vectors: {b_i: 0.0, b_f: 1.0, b_o: 0.0, b_u: 0.0}
    equations:
      i: "sigmoid(W_i @ x + L_i @ left.h + R_i @ right.h + b_i)"
      f_left: "sigmoid(W_f @ x + L_l @ left.h + R_l @ right.h + b_f)"
      f_right: "sigmoid(W_f @ x + L_r @ left.h + R_r @ right.h + b_f)"
      o: "sigmoid(W_o @ x + L_o @ left.h + R_o @ right.h + b_o)"
      u: "tanh(W_u @ x + L_u @ left.h + R_u @ right.h + b_u)"
      c: "i * u + f_left * left.c + f_right * right.c"
      h: "o * tanh(c)"
levels:
  words:
    lengths: [4, 6]
  tree:
    parents:
    - [6, 5, 4, 4, 5, 6, -1]
    - [2, 2, 4, 4, 10, 7, 7, 9, 9, 10, -1]
    leaves: words
inputs:
  embed:
    level: words
    dims: [4]
    values: inputs/embed
  tree: {level: tree, classes: 1, values: inputs/tree}
weights: {W_i: weights/W_i, W_o: weights/W_o, W_u: weights/W_u, L_i: weights/L_i, L_l: weights/L_l, L_r: weights/L_r, L_o: weights/L_o,
  L_u: weights/L_u, R_i: weights/R_i, R_l: weights/R_l, R_r: weights/R_r, R_o: weights/R_o, R_u: weights/R_u, b_i: weights/b_i,
  b_f: weights/b_f, b_o: weights/b_o, b_u: weights/b_u}
expected: expected
tolerance: {value: 0.0001, gradient: 0.001}
arrays: rnn.safetensors
