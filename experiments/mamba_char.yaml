# A character model of Mamba layers, on any text.
model:
  nodes:
    embed:  {op: embedding, input: chars, size: 128}
    layers: {block: mamba, input: embed, repeat: 2, state: 8}
    norm:   {op: rms_norm, input: layers}
    logits: {op: dense, input: norm, size: next_char.classes}
    loss:   {op: cross_entropy, input: logits, target: next_char}
data: pydoc
batching: {strategy: stateful, size: 32, steps: 64}
optimizer: {name: adamw, lr: 7e-3, weight_decay: 0.1}
schedule: {name: cosine, warmup: 50}
trainer: {epochs: 4, clip_norm: 1}
