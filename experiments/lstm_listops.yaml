# A sequence LSTM on the same list operations, to compare with the trees.
model:
  nodes:
    embed:  {op: embedding, input: tokens, size: 64}
    rnn:    {op: recurrence, input: embed, cell: lstm, size: 128}
    pool:   {op: pool, input: rnn, mode: last}
    logits: {op: dense, input: pool, size: label.classes}
    loss:   {op: cross_entropy, input: logits, target: label}
data: listops
batching: {strategy: bucketed, size: 64}
optimizer: {name: adam, lr: 3e-3}
schedule: cosine
trainer: {epochs: 10, clip_norm: 1, monitor: accuracy}
