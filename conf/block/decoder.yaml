# One pre-norm Transformer decoder layer: it attends to its own earlier rows, then to a source. Stack it with `repeat`.
inputs: [x, source]
args: {heads: 4, rotary: false, dropout: 0.0, bias: false, norm: layer_norm, feed_forward: feed_forward, expand: 4, activation: gelu}
nodes:
  attend_norm: {op: $norm, input: x}
  attend:      {op: attention, input: attend_norm, heads: $heads, causal: true, rotary: $rotary, dropout: $dropout, bias: $bias}
  attend_drop: {op: dropout, input: attend, rate: $dropout}
  attended:    {op: add, input: [x, attend_drop]}
  cross_norm:  {op: $norm, input: attended}
  cross:       {op: attention, input: [cross_norm, source], heads: $heads, dropout: $dropout, bias: $bias}
  cross_drop:  {op: dropout, input: cross, rate: $dropout}
  crossed:     {op: add, input: [attended, cross_drop]}
  feed_norm:   {op: $norm, input: crossed}
  feed:        {block: $feed_forward, input: feed_norm, expand: $expand, activation: $activation, bias: $bias}
  feed_drop:   {op: dropout, input: feed, rate: $dropout}
  fed:         {op: add, input: [crossed, feed_drop]}
