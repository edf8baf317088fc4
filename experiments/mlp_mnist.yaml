# A 784-400-30-10 perceptron on MNIST digits.
model: mlp
model.nodes.fc1.activation: relu
model.nodes.fc2.activation: relu
data: mnist
batching: {strategy: rows, size: 64}
optimizer: {name: adam, lr: 2e-3}
schedule: cosine
trainer: {epochs: 12, monitor: accuracy}
