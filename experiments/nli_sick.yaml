# Entailment between two sentences of SICK, with one encoder for both.
model:
  blocks:
    encoder:
      inputs: [sentence]
      nodes:
        embed: {op: embedding, input: sentence, size: 128}
        drop:  {op: dropout, input: embed, rate: 0.1}
        rnn:   {op: recurrence, input: drop, cell: lstm, size: 128, direction: both}
        pool:  {op: pool, input: rnn, mode: max}
  nodes:
    first:    {block: encoder, input: premise}
    second:   {block: encoder, input: hypothesis, share: first}
    distance: {op: formula, input: [first, second], formula: abs(x - y)}
    product:  {op: multiply, input: [first, second]}
    pair:     {op: concat, input: [distance, product]}
    hidden:   {op: dense, input: pair, size: 128, activation: relu}
    drop:     {op: dropout, input: hidden, rate: 0.3}
    logits:   {op: dense, input: drop, size: label.classes}
    loss:     {op: cross_entropy, input: logits, target: label}
data: sick
batching: {strategy: bucketed, size: 32, noise: 0.5}
optimizer: {name: adam, lr: 2e-3}
schedule: cosine
trainer: {epochs: 10, clip_norm: 5, monitor: accuracy}
