doc: Divides each row by the root of its mean square, then applies a learned gain (Zhang and Sennrich 2019).
inputs: {x: [size]}
options:
  eps: {value: 1.0e-5, min: 1.0e-37, doc: Added to the mean square.}
vectors: {weight: 1}
output: x * (mean(x * x, size) + eps) ** -0.5 * weight
