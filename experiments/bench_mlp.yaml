# Benchmark: a sigmoid 784-400-30-10 perceptron on MNIST.
model: mlp
data: mnist
batching: {strategy: rows, size: 64}
optimizer: {name: adam, lr: 1e-3}
trainer: {epochs: 20, validate_every: 1000000}  # like the peers, it saves nothing while it is timed
