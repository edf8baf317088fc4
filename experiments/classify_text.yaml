# Classifies the texts of your own table: data.train=FILE data.text=COLUMN data.label=COLUMN.
model:
  nodes:
    embed:    {op: embedding, input: text, size: 64, init: {kind: normal, scale: 0.1}}
    drop_in:  {op: dropout, input: embed, rate: 0.3}
    rnn:      {op: recurrence, input: drop_in, cell: lstm, size: 64, direction: both}
    pool:     {op: pool, input: rnn, mode: max}
    drop_out: {op: dropout, input: pool, rate: 0.3}
    logits:   {op: dense, input: drop_out, size: label.classes}
    loss:     {op: cross_entropy, input: logits, target: label}
data: table
batching: {strategy: bucketed, size: 16, noise: 0.5}
optimizer: {name: adam, lr: 3e-3}
trainer: {epochs: 20, patience: 4, clip_norm: 5}
