# A published model with its own head, to predict or evaluate as it is, or to fine-tune: model.nodes.encoder.pretrained=NAME.
model:
  nodes:
    encoder: {pretrained: distilbert/distilbert-base-uncased-finetuned-sst-2-english, input: text}
    head:    {pretrained: encoder, head: published, input: encoder}  # it brings its target and its loss
data: table
batching: {strategy: bucketed, size: 16, noise: 0.2}
optimizer: {name: adamw, lr: 3e-5}
schedule: {name: linear, warmup: 10}
trainer: {epochs: 3, clip_norm: 1}
