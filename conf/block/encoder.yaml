# A Transformer encoder for sequences of any width and length, to stand where a bidirectional recurrence would.
inputs: [x]
args: {size: 128, layers: 2, heads: 4, dropout: 0.1, expand: 2}
nodes:
  project: {op: dense, input: x, size: $size}
  stack:   {block: transformer, input: project, repeat: $layers, heads: $heads, rotary: true, dropout: $dropout, expand: $expand}
  norm:    {op: layer_norm, input: stack}
