# A language model of words, with a sentence on each line: of Tiny Shakespeare, or of data.train=FILE.
model:
  nodes:
    embed:    {op: embedding, input: text, size: 128, init: {kind: normal, scale: 0.1}}
    drop_in:  {op: dropout, input: embed, rate: 0.3}
    rnn:      {op: recurrence, input: drop_in, cell: lstm, size: 256}
    drop_out: {op: dropout, input: rnn, rate: 0.3}
    logits:   {op: dense, input: drop_out, size: text.classes}
    loss:     {op: cross_entropy, input: logits, target: text}
data: {name: sentences, source: shakespeare}
batching: {strategy: bucketed, size: 32, noise: 0.5}
optimizer: {name: adam, lr: 4e-3}
schedule: cosine
trainer: {epochs: 5, clip_norm: 5}
