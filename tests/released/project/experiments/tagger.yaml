model:
  nodes:
    embed:  {op: embedding, input: words, size: 4}
    letter: {op: embedding, input: chars, size: 2}
    spelt:  {op: pool, input: letter, mode: mean}
    word:   {op: concat, input: [embed, spelt]}
    rnn:    {op: recurrence, input: word, cell: lstm, size: 4, direction: both}
    logits: {op: dense, input: rnn, size: tags.classes}
    loss:   {op: crf, input: logits, target: tags}
data:
  format: conll
  train: tags.txt
  valid_fraction: 0.25
  fields:
    words: {type: tokens, column: 1, word_dropout: 0.5}
    chars: {type: characters, of: words}
    tags:  {type: tags, column: 2, of: words}
batching: {strategy: bucketed, size: 6}
trainer: {epochs: 4}
optimizer: {name: adam, lr: 0.03}
tracking: {enabled: false}
threads: 1
