# Fine-tunes a pretrained encoder to classify your own table: data.train=FILE data.text=COLUMN data.label=COLUMN.
model:
  nodes:
    encoder: {pretrained: sentence-transformers/all-MiniLM-L6-v2, input: text}
    pool:    {op: pool, input: encoder, mode: mean}
    logits:  {op: dense, input: pool, size: label.size, lr_factor: 20}
    loss:    {op: auto, input: logits, target: label}
data: table
batching: {strategy: bucketed, size: 32, noise: 0.2}
optimizer: {name: adamw, lr: 1.5e-4}
schedule: {name: linear, warmup: 30}
trainer: {epochs: 3, min_steps: 200, clip_norm: 1, monitor: accuracy}
