# A binary TreeLSTM evaluates nested list operations; needs no download.
model:
  nodes:
    embed:  {op: embedding, input: tokens, size: 64}
    rnn:    {op: recursion, input: [embed, tree], cell: treelstm, size: 128}
    pool:   {op: pool, input: rnn, mode: root}
    logits: {op: dense, input: pool, size: label.classes}
    loss:   {op: cross_entropy, input: logits, target: label}
data: listops
batching: {strategy: levels, size: 64}
optimizer: {name: adam, lr: 3e-3}
schedule: cosine
trainer: {epochs: 10, clip_norm: 1, monitor: accuracy}
