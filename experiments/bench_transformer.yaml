# Benchmark: four Transformer layers of width 128 on Shakespeare, 12 windows of 64 characters.
model: char_transformer
data: shakespeare
batching: {strategy: windows, size: 12, steps: 64}
optimizer: {name: adamw, lr: 1e-3}
trainer: {max_steps: 200, clip_norm: 1, validate_every: 1000000}  # like the peers, it saves nothing while it is timed
