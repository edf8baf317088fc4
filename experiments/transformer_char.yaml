# A small GPT on any text, with nanoGPT's recipe for a CPU.
model: char_transformer
data: pydoc
batching: {strategy: windows, size: 12, steps: 64}
optimizer:
  name: adamw
  lr: 1e-3
  beta2: 0.99
  weight_decay: 0.1
  groups: [{match: "*norm", weight_decay: 0}]
schedule: {name: cosine, warmup: 100, floor: 0.1}
trainer: {max_steps: 2000, validate_every: 500, clip_norm: 1}
