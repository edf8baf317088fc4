# One residual sLSTM layer of xLSTM (Beck et al. 2024) with its gated feed-forward layer, as wide as its input.
# Unlike the paper's, it has one head and dense matrices, all four gates read the convolution, and the forget gate's bias
# starts at 1.
inputs: [x]
args:
  expand: 1.5
  kernel: 4
  dropout: 0.0
nodes:
  norm:      {op: layer_norm, input: x}
  conv:      {op: conv1d, input: norm, size: x.size, kernel: $kernel, causal: true, depthwise: true, activation: silu}
  memory:    {op: recurrence, input: conv, cell: slstm, size: x.size}
  even:      {op: layer_norm, input: memory}
  drop:      {op: dropout, input: even, rate: $dropout}
  recalled:  {op: add, input: [x, drop]}
  feed_norm: {op: layer_norm, input: recalled}
  feed:      {block: gated_feed_forward, input: feed_norm, expand: $expand, activation: gelu}
  feed_drop: {op: dropout, input: feed, rate: $dropout}
  out:       {op: add, input: [recalled, feed_drop]}
