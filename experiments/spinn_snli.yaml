# Entailment on SNLI, with one tree encoder for the premise and the hypothesis.
model:
  blocks:
    encoder:
      inputs: [sentence, parse]
      nodes:
        embed: {op: embedding, input: sentence, size: 128}
        drop:  {op: dropout, input: embed, rate: 0.2}
        rnn:   {op: recursion, input: [drop, parse], cell: treelstm, size: 128}
        root:  {op: pool, input: rnn, mode: root}
  nodes:
    first:      {block: encoder, input: [premise, premise_tree]}
    second:     {block: encoder, input: [hypothesis, hypothesis_tree], share: first}
    difference: {op: formula, input: [first, second], formula: x - y}
    product:    {op: multiply, input: [first, second]}
    pair:       {op: concat, input: [first, second, difference, product]}
    hidden:     {op: dense, input: pair, size: 256, activation: relu}
    logits:     {op: dense, input: hidden, size: label.classes}
    loss:       {op: cross_entropy, input: logits, target: label}
data: snli
batching: {strategy: levels, size: 32}
optimizer: {name: adam, lr: 1e-3}
trainer: {epochs: 5, clip_norm: 5, monitor: accuracy}
