# Yang et al. 2024, "Gated Linear Attention Transformers with Hardware-Efficient Training". Each key has a forget gate,
# from a product of low rank.
axes: {head: 4, key: size / head / 2, value: size / head, rank: 16}
state: {S: [head, key, value]}
output: y
matrices: {W_q: [head, key], W_k: [head, key], W_v: [head, value], W_r: [head, value], W_a: [rank], W_b: [head, key]}
vectors: {b_a: 0, b_r: 0}
equations:
  a: exp(-softplus(-(W_b @ (W_a @ x) + b_a)) / 16)
  S: a * prev.S + (W_k @ x) * (W_v @ x)
  o: sum(S * ((W_q @ x) / sqrt(key)), key)
  r: W_r @ x + b_r
  y: r * sigmoid(r) * layer_norm(o, value)
