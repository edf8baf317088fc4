# A feed-forward layer with a gate (Shazeer 2020): SwiGLU with activation silu, GEGLU with gelu.
inputs: [x]
args: {expand: 4, activation: silu, bias: false}
nodes:
  gate:   {op: dense, input: x, size: $expand * x.size, activation: $activation, bias: $bias}
  grow:   {op: dense, input: x, size: $expand * x.size, bias: $bias}
  gated:  {op: multiply, input: [gate, grow]}
  shrink: {op: dense, input: gated, size: x.size, bias: $bias}
