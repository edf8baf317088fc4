# Benchmark: all of a six-layer BERT, with its own dropout, on SST's sentences in batches of 32.
model:
  nodes:
    encoder: {pretrained: sentence-transformers/all-MiniLM-L6-v2, input: text}
    pool:    {op: pool, input: encoder, mode: mean}
    logits:  {op: dense, input: pool, size: label.classes}
    loss:    {op: cross_entropy, input: logits, target: label}
data: sst_sentences
batching: {strategy: bucketed, size: 32}
optimizer: {name: adamw, lr: 1e-4}
trainer: {max_steps: 48, clip_norm: 1, validate_every: 1000000}  # like the peers, it saves nothing while it is timed
