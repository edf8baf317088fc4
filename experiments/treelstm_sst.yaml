# A binary TreeLSTM for the sentiment of every phrase in the Stanford Sentiment Treebank.
model:
  nodes:
    embed:    {op: embedding, input: words, size: 300, init: {kind: normal, scale: 0.05}}
    drop_in:  {op: dropout, input: embed, rate: 0.5}
    rnn:      {op: recursion, input: [drop_in, tree], cell: treelstm, size: 150}
    drop_out: {op: dropout, input: rnn, rate: 0.5}
    logits:   {op: dense, input: drop_out, size: labels.classes}
    loss:     {op: cross_entropy, input: logits, target: labels}
data: {name: sst, fields: {words: {lower: true}}}
batching: {strategy: levels, size: 25}
optimizer: {name: adagrad, lr: 0.05}
trainer: {epochs: 6, monitor: root_accuracy}
