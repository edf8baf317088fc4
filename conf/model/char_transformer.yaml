# Predicts the next character with a Transformer whose output is tied to its embedding.
nodes:
  embed:     {op: embedding, input: chars, size: 128, init: {kind: normal, scale: 0.02}}
  positions: {op: positions, input: embed, kind: learned, length: "${batching.steps}"}
  stack:     {block: transformer, input: positions, repeat: 4, heads: 4, causal: true}
  norm:      {op: layer_norm, input: stack}
  logits:    {op: dense, input: norm, size: next_char.classes, bias: false, share: embed}
  loss:      {op: cross_entropy, input: logits, target: next_char}
