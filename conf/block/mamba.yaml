# One residual Mamba layer (Gu and Dao 2023), as wide as its input. Stack it with `repeat`.
inputs: [x]
args:
  expand: 2
  state: 16
  kernel: 4
  dropout: 0.0
nodes:
  norm:   {op: rms_norm, input: x}
  grow:   {op: dense, input: norm, size: $expand * x.size, bias: false}
  gate:   {op: dense, input: norm, size: grow.size, bias: false, activation: silu}
  conv:   {op: conv1d, input: grow, size: grow.size, kernel: $kernel, causal: true, depthwise: true, activation: silu}
  scan:   {op: recurrence, input: conv, cell: s6, size: grow.size, axes: {n: $state}}
  gated:  {op: multiply, input: [scan, gate]}
  shrink: {op: dense, input: gated, size: x.size, bias: false}
  drop:   {op: dropout, input: shrink, rate: $dropout}
  out:    {op: add, input: [x, drop]}
