# Predicts a label for each series of your own long table: data.train=FILE data.series=ID data.time=TIME data.label=COLUMN.
model:
  nodes:
    rnn:     {op: recurrence, input: steps, cell: gru, size: 64}
    last:    {op: pool, input: rnn, mode: last}
    mean:    {op: pool, input: rnn, mode: mean}
    summary: {op: concat, input: [last, mean]}
    drop:    {op: dropout, input: summary, rate: 0.1}
    scores:  {op: dense, input: drop, size: label.size}
    loss:    {op: auto, input: scores, target: label}
data: long_table
batching: {strategy: bucketed, size: 32, noise: 0.5}
optimizer: {name: adam, lr: 3e-3}
schedule: cosine
trainer: {epochs: 40, patience: 10, clip_norm: 5}
