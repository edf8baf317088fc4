# One pre-norm Transformer layer with rotary positions and a gated feed-forward part, as wide as its input.
inputs: [x]
args: {heads: 4, inner: 1024, activation: silu, eps: 1e-6, feed_bias: false}
nodes:
  attend_norm: {op: rms_norm, input: x, eps: $eps}
  attend:      {op: attention, input: attend_norm, heads: $heads, causal: true, rotary: true}
  attended:    {op: add, input: [x, attend]}
  feed_norm:   {op: rms_norm, input: attended, eps: $eps}
  gate:        {op: dense, input: feed_norm, size: $inner, activation: $activation, bias: $feed_bias}
  grow:        {op: dense, input: feed_norm, size: $inner, bias: $feed_bias}
  gated:       {op: multiply, input: [gate, grow]}
  shrink:      {op: dense, input: gated, size: x.size, bias: $feed_bias}
  fed:         {op: add, input: [attended, shrink]}
