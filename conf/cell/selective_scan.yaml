# The recurrence of Mamba (Gu and Dao 2023, "Mamba: Linear-Time Sequence Modeling with Selective State Spaces"), made
# plain: W_dt has full rank, and A and b_dt start as constants. The cell s6 follows the paper.
axes: {n: 16}
state: {s: [size, n]}
output: y
matrices: {W_dt: [size], W_B: [n], W_C: [n]}
vectors: {b_dt: -3, D: 1, A: {axes: [size, n], value: 0}}
equations:
  dt: softplus(W_dt @ x + b_dt)
  s: exp(-dt * exp(A)) * prev.s + dt * x * (W_B @ x)
  y: sum(s * (W_C @ x), n) + D * x
