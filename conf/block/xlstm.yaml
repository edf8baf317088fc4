# One residual mLSTM layer of xLSTM (Beck et al. 2024), as wide as its input. Stack it with `repeat`.
# Unlike the paper's, its projections to q, k and v are dense and not block-diagonal, and its gates read the convolution.
inputs: [x]
args:
  expand: 2
  heads: 4
  kernel: 4
  dropout: 0.0
nodes:
  norm:   {op: layer_norm, input: x}
  grow:   {op: dense, input: norm, size: $expand * x.size, bias: false}
  gate:   {op: dense, input: norm, size: grow.size, bias: false, activation: silu}
  conv:   {op: conv1d, input: grow, size: grow.size, kernel: $kernel, causal: true, depthwise: true, activation: silu}
  memory: {op: recurrence, input: [conv, grow], cell: mlstm_core, size: grow.size, axes: {head: $heads}}
  gated:  {op: multiply, input: [memory, gate]}
  shrink: {op: dense, input: gated, size: x.size, bias: false}
  drop:   {op: dropout, input: shrink, rate: $dropout}
  out:    {op: add, input: [x, drop]}
