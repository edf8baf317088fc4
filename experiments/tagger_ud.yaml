# Part-of-speech tags from words and their characters, on the English Web Treebank.
model:
  blocks:
    spelling:
      inputs: [letters]
      nodes:
        embed: {op: embedding, input: letters, size: 32}
        rnn:   {op: recurrence, input: embed, cell: lstm, size: 48, direction: both}
        ends:  {op: pool, input: rnn, mode: ends}
  nodes:
    embed:    {op: embedding, input: words, size: 96, init: {kind: normal, scale: 0.1}}
    spelling: {block: spelling, input: chars}
    word:     {op: concat, input: [embed, spelling]}
    drop_in:  {op: dropout, input: word, rate: 0.3}
    rnn:      {op: recurrence, input: drop_in, cell: lstm, size: 128, direction: both}
    drop_out: {op: dropout, input: rnn, rate: 0.3}
    logits:   {op: dense, input: drop_out, size: tags.classes}
    loss:     {op: cross_entropy, input: logits, target: tags}
data: {name: ud_ewt, fields: {words: {heads: null}}}
batching: {strategy: bucketed, size: 32}
optimizer: {name: adam, lr: 3e-3}
schedule: cosine
trainer: {epochs: 6, clip_norm: 5, monitor: accuracy}
