# A perceptron on scikit-learn's 8 x 8 digits; needs no download.
model:
  nodes:
    hidden: {op: dense, input: pixels, size: 128, activation: relu}
    logits: {op: dense, input: hidden, size: label.classes}
    loss:   {op: cross_entropy, input: logits, target: label}
data: digits
batching: {strategy: rows, size: 32}
optimizer: {name: adam, lr: 5e-3}
schedule: cosine
trainer: {epochs: 30}
