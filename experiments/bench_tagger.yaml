# Benchmark: a bidirectional LSTM tags the words of the English Web Treebank.
model:
  nodes:
    embed:  {op: embedding, input: words, size: 128}
    rnn:    {op: recurrence, input: embed, cell: lstm, size: 128, direction: both}
    logits: {op: dense, input: rnn, size: tags.classes}
    loss:   {op: cross_entropy, input: logits, target: tags}
data: {name: ud_ewt, fields: {words: {lower: false, min_count: 1, word_dropout: 0, heads: null}}}
batching: {strategy: bucketed, size: 32}
optimizer: {name: adagrad, lr: 0.05}
trainer: {epochs: 3, validate_every: 1000000}  # like the peers, it saves nothing while it is timed
