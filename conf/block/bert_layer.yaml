# One post-norm Transformer layer, as wide as its input.
inputs: [x]
args: {heads: 12, inner: 3072, activation: gelu_exact, eps: 1e-12, dropout: 0.1, attention_dropout: 0.1, attended_dropout: 0.1}
nodes:
  attend:      {op: attention, input: x, heads: $heads, bias: true, dropout: $attention_dropout}
  attend_drop: {op: dropout, input: attend, rate: $attended_dropout}
  attended:    {op: add, input: [x, attend_drop]}
  attend_norm: {op: layer_norm, input: attended, eps: $eps}
  grow:        {op: dense, input: attend_norm, size: $inner, activation: $activation}
  shrink:      {op: dense, input: grow, size: x.size}
  feed_drop:   {op: dropout, input: shrink, rate: $dropout}
  fed:         {op: add, input: [attend_norm, feed_drop]}
  feed_norm:   {op: layer_norm, input: fed, eps: $eps}
