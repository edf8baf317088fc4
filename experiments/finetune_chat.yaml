# Fine-tunes a small chat model with adapters: data.train=FILE, with `messages`, or data.prompt=COLUMN data.answer=COLUMN.
model:
  nodes:
    lm:      {pretrained: HuggingFaceTB/SmolLM2-135M-Instruct, input: chat, adapter: 8}
    answers: {op: select, input: [lm, chat_places]}  # only the answers are scored
    logits:  {pretrained: lm, head: language, input: answers}
    loss:    {op: cross_entropy, input: logits, target: answer}
data: chat
batching: {strategy: bucketed, tokens: 512, noise: 0.2}
optimizer: {name: adamw, lr: 1e-3}
schedule: {name: linear, warmup: 5}
trainer: {epochs: 2, min_steps: 60, clip_norm: 1}
