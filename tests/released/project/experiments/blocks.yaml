model:
  blocks:
    residual:
      inputs: [x]
      args: {size: 4}
      nodes:
        dense: {op: dense, input: x, size: $size, activation: tanh}
        sum:   {op: add, input: [x, dense]}
  nodes:
    trained: {checkpoint: runs/tagger, end: rnn, weights: freeze}
    stack:   {block: residual, input: trained, size: 8, repeat: 2}
    again:   {block: residual, input: stack, share: stack.0}
    logits:  {op: dense, input: again, size: tags.classes}
    loss:    {op: cross_entropy, input: logits, target: tags}
data:
  format: conll
  train: tags.txt
  valid_fraction: 0.25
  fields:
    words: {type: tokens, column: 1}
    chars: {type: characters, of: words}
    tags:  {type: tags, column: 2, of: words}
batching: {strategy: padded, size: 6}
trainer: {epochs: 4}
optimizer: {name: adam, lr: 0.03}
tracking: {enabled: false}
threads: 1
