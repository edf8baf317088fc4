# Fine-tunes a small GPT-2 on any text: data.train=FILE. With task=sample and no checkpoint, it writes as it was published.
model:
  nodes:
    gpt:    {pretrained: distilbert/distilgpt2, input: chars}
    logits: {pretrained: gpt, head: language, input: gpt}
    loss:   {op: cross_entropy, input: logits, target: next_char}
data: pydoc
batching: {strategy: windows, size: 4, steps: 128}
optimizer: {name: adamw, lr: 1e-4}
schedule: {name: linear, warmup: 10}
trainer: {max_steps: 100, validate_every: 100, clip_norm: 1}
