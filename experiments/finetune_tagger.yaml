# Fine-tunes a pretrained encoder to tag words. For your own CoNLL files: data.train=FILE data.valid=FILE.
model:
  nodes:
    encoder: {pretrained: sentence-transformers/all-MiniLM-L6-v2, input: words}
    word:    {op: pool, input: encoder, mode: first}
    drop:    {op: dropout, input: word, rate: 0.1}
    logits:  {op: dense, input: drop, size: tags.classes, lr_factor: 20}
    loss:    {op: crf, input: logits, target: tags, lr_factor: 50}
data: atis
batching: {strategy: bucketed, size: 32, noise: 0.5}
optimizer: {name: adamw, lr: 2e-4}
schedule: {name: linear, warmup: 30}
trainer: {epochs: 4, min_steps: 200, clip_norm: 1}
