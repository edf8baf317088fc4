model:
  nodes:
    embed:  {op: embedding, input: words, size: 4}
    rnn:    {op: recursion, input: [embed, tree], cell: treelstm, size: 4}
    logits: {op: dense, input: rnn, size: labels.classes}
    loss:   {op: cross_entropy, input: logits, target: labels}
data:
  format: trees
  train: trees.txt
  valid_fraction: 0.25
  fields:
    tree:   {type: tree}
    words:  {type: leaves, of: tree}
    labels: {type: node_labels, of: tree}
batching: {strategy: levels, size: 6}
trainer: {epochs: 4}
optimizer: {name: adam, lr: 0.03}
tracking: {enabled: false}
threads: 1
