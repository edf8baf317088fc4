# A Transformer in the style of Llama, for ten minutes of training on a text of about a megabyte.
defaults: [transformer_char]
model:
  nodes:
    positions: null
    stack: {input: embed, rotary: true, norm: rms_norm, feed_forward: gated_feed_forward, activation: silu, expand: 2.5, dropout: 0.05}
    norm: {op: rms_norm}
batching: {size: 16, steps: 128}
optimizer: {lr: 3e-3}
schedule: {name: cosine, warmup: 100, floor: 0.02}
trainer: {max_steps: 4800, validate_every: 1200}
