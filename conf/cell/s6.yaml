# Mamba's selective scan as its paper has it (Gu and Dao 2023, "Mamba: Linear-Time Sequence Modeling with Selective State
# Spaces"): steps dt of low rank that start from 0.001 to 0.1, rates of decay that start at 1, 2, ... n, and no weight
# decay on A or D.
axes: {n: 16, rank: (size + 15) // 16}
state: {s: [size, n]}
output: y
matrices:
  W_rank: [rank]
  W_dt: {axes: [size], value: (2 * uniform() - 1) / sqrt(rank)}
  W_B: [n]
  W_C: [n]
vectors:
  b_dt: {value: log(exp(0.001 * 100 ** uniform()) - 1), weight_decay: false}
  A: {axes: [size, n], value: log(1 + index(n)), weight_decay: false}
  D: {value: 1, weight_decay: false}
equations:
  dt: softplus(W_dt @ (W_rank @ x) + b_dt)
  s: exp(-dt * exp(A)) * prev.s + dt * x * (W_B @ x)
  y: sum(s * (W_C @ x), n) + D * x
