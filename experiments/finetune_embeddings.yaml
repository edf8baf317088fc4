# Fine-tunes a model's vectors on pairs of texts that belong together: data.train=FILE data.text=[A,B].
model:
  nodes:
    encoder:        {pretrained: sentence-transformers/all-MiniLM-L6-v2, input: first}
    pool:           {pretrained: encoder, head: embedding, input: encoder}
    second_encoder: {share: encoder, input: second}
    second_pool:    {share: pool, input: second_encoder}
    loss:           {op: contrastive, input: [pool, second_pool]}
  outputs: [pool]
data: text_pairs
batching: {strategy: bucketed, size: 32, noise: 0.5}
optimizer: {name: adamw, lr: 5e-5}
schedule: {name: linear, warmup: 10}
trainer: {epochs: 2, min_steps: 50, clip_norm: 1, monitor: recall}
