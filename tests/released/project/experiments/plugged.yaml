model:
  nodes:
    embed:  {op: embedding, input: text, size: 4}
    leaky:  {op: released_leaky, input: embed, slope: 0.2}
    mean:   {op: pool, input: leaky, mode: mean}
    logits: {op: dense, input: mean, size: label.classes}
    loss:   {op: cross_entropy, input: logits, target: label}
data:
  format: released_fasttext
  train: reviews.txt
  valid_fraction: 0.25
  fields:
    text:  {type: text}
    label: {type: class}
batching: {strategy: padded, size: 6}
trainer: {epochs: 4}
optimizer: {name: adam, lr: 0.03}
tracking: {enabled: false}
threads: 1
