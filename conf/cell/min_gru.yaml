# minGRU (Feng et al. 2024, "Were RNNs All We Needed?"): no multiply reads the state.
state: [h]
matrices: [W_z, W_h]
vectors: {b_z: 0, b_h: 0}
equations:
  z: sigmoid(W_z @ x + b_z)
  h: (1 - z) * prev.h + z * (W_h @ x + b_h)
