# Benchmark: a binary TreeLSTM with a loss on every node of the Stanford Sentiment Treebank.
model:
  nodes:
    embed:  {op: embedding, input: words, size: 300}
    rnn:    {op: recursion, input: [embed, tree], cell: treelstm, size: 150}
    logits: {op: dense, input: rnn, size: labels.classes}
    loss:   {op: cross_entropy, input: logits, target: labels}
data: {name: sst, fields: {words: {lower: false, min_count: 1, word_dropout: 0}}}
batching: {strategy: levels, size: 25}
optimizer: {name: adagrad, lr: 0.05}
trainer: {epochs: 3, validate_every: 1000000}  # like the peers, it saves nothing while it is timed
