# Two dense layers on each row, `expand` times as wide between them.
inputs: [x]
args: {expand: 4, activation: gelu, bias: false}
nodes:
  grow:   {op: dense, input: x, size: $expand * x.size, activation: $activation, bias: $bias}
  shrink: {op: dense, input: grow, size: x.size, bias: $bias}
