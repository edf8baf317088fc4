# SPINN on the Stanford Sentiment Treebank: it learns to parse, and labels every phrase of its own parse.
model:
  nodes:
    embed:    {op: embedding, input: words, size: 300, init: {kind: normal, scale: 0.05}}
    drop_in:  {op: dropout, input: embed, rate: 0.5}
    rnn:      {op: recursion, input: [drop_in, tree], cell: treelstm, size: 150, tracker: lstm, tracker_size: 64}
    drop_out: {op: dropout, input: rnn, rate: 0.5}
    logits:   {op: dense, input: drop_out, size: labels.classes}
    loss:     {op: cross_entropy, input: logits, target: labels}
    parse:    {op: transition_loss, input: rnn.transitions, target: tree}
data: {name: sst, fields: {words: {lower: true}}}
batching: {strategy: shift_reduce, size: 25}
optimizer: {name: adagrad, lr: 0.05}
trainer: {epochs: 6, monitor: root_accuracy}
