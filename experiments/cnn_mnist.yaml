# A small convolutional net on MNIST digits.
model:
  nodes:
    conv1:  {op: conv2d, input: image, size: 16, kernel: 5, activation: relu}
    pool1:  {op: pool2d, input: conv1}
    conv2:  {op: conv2d, input: pool1, size: 32, kernel: 5, activation: relu}
    pool2:  {op: pool2d, input: conv2}
    flat:   {op: flatten, input: pool2}
    hidden: {op: dense, input: flat, size: 128, activation: relu}
    drop:   {op: dropout, input: hidden, rate: 0.3}
    logits: {op: dense, input: drop, size: label.classes}
    loss:   {op: cross_entropy, input: logits, target: label}
data: mnist
batching: {strategy: rows, size: 64}
optimizer: {name: adam, lr: 2e-3}
schedule: cosine
trainer: {epochs: 6, monitor: accuracy}
