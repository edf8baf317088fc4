# Each word's relation to its head, from its dependency subtree.
model:
  nodes:
    embed:    {op: embedding, input: words, size: 96, init: {kind: normal, scale: 0.1}}
    drop_in:  {op: dropout, input: embed, rate: 0.3}
    rnn:      {op: recursion, input: drop_in, cell: childsum, size: 128}
    drop_out: {op: dropout, input: rnn, rate: 0.3}
    logits:   {op: dense, input: drop_out, size: relations.classes}
    loss:     {op: cross_entropy, input: logits, target: relations}
data: ud_ewt
batching: {strategy: levels, size: 32}
optimizer: {name: adam, lr: 3e-3}
schedule: cosine
trainer: {epochs: 5, clip_norm: 5, monitor: accuracy}
