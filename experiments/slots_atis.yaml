# Slot filling on ATIS flight queries.
model:
  nodes:
    embed:    {op: embedding, input: words, size: 128, init: {kind: normal, scale: 0.1}}
    norm:     {op: batch_norm, input: embed}
    drop_in:  {op: dropout, input: norm, rate: 0.4}
    rnn:      {op: recurrence, input: drop_in, cell: lstm, size: 128, direction: both}
    drop_out: {op: dropout, input: rnn, rate: 0.4}
    classify: {op: dense, input: drop_out, size: tags.classes}
    loss:     {op: crf, input: classify, target: tags}
data: atis
batching: {strategy: bucketed, size: 32, noise: 0.5}
optimizer: {name: adam, lr: 4e-3}
schedule: cosine
trainer: {epochs: 20, clip_norm: 5, monitor: span_f1}
