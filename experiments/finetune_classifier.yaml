# As finetune_text, with the head that transformers gives the model, so that it exports as a standard classifier.
model:
  nodes:
    encoder: {pretrained: sentence-transformers/all-MiniLM-L6-v2, input: text}
    logits:  {pretrained: encoder, head: sequence, input: encoder, size: label.size, scores: {lr_factor: 20}}
    loss:    {op: auto, input: logits, target: label, tune_threshold: false}  # an export has no place for one
data: table
batching: {strategy: bucketed, size: 32, noise: 0.2}
optimizer: {name: adamw, lr: 1.5e-4}
schedule: {name: linear, warmup: 30}
trainer: {epochs: 3, min_steps: 200, clip_norm: 1, monitor: accuracy}
