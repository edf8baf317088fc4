# A small GPT on any text.
model: char_transformer
model.nodes.stack.rotary: true
model.nodes.stack.expand: 2
data: pydoc
batching: {strategy: windows, size: 12, steps: 64}
optimizer:
  name: adamw
  lr: 4e-3
  beta2: 0.99
  weight_decay: 0.1
  groups: [{match: "*norm", weight_decay: 0}]
schedule: {name: linear, warmup: 60}
trainer: {max_steps: 1700, validate_every: 500, clip_norm: 1}
precision: auto
