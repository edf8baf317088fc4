model:
  nodes:
    embed:  {op: embedding, input: chars, size: 4}
    rnn:    {op: recurrence, input: embed, cell: lstm, size: 4}
    drop:   {op: dropout, input: rnn, rate: 0.2}
    logits: {op: dense, input: drop, size: next_char.classes}
    loss:   {op: cross_entropy, input: logits, target: next_char}
data: {name: text, train: text.txt}
batching: {strategy: stateful, size: 4, steps: 16}
schedule: cosine
trainer: {epochs: 2, clip_norm: 5, checkpoint_every: 1}
optimizer: {name: adam, lr: 0.03}
tracking: {enabled: false}
threads: 1
