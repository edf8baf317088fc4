# One pre-norm Transformer layer, as wide as its input. Stack it with `repeat`.
inputs: [x]
args:
  heads: 4
  key_heads: null
  causal: false
  window: null
  rotary: false
  dropout: 0.0
  bias: false
  norm: layer_norm              # or rms_norm
  feed_forward: feed_forward    # or gated_feed_forward
  expand: 4
  activation: gelu
nodes:
  attend_norm: {op: $norm, input: x}
  attend:
    op: attention
    input: attend_norm
    heads: $heads
    key_heads: $key_heads
    causal: $causal
    window: $window
    rotary: $rotary
    dropout: $dropout
    bias: $bias
  attend_drop: {op: dropout, input: attend, rate: $dropout}
  attended:    {op: add, input: [x, attend_drop]}
  feed_norm:   {op: $norm, input: attended}
  feed:        {block: $feed_forward, input: feed_norm, expand: $expand, activation: $activation, bias: $bias}
  feed_drop:   {op: dropout, input: feed, rate: $dropout}
  fed:         {op: add, input: [attended, feed_drop]}
