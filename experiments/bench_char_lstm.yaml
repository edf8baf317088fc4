# Benchmark: a character LSTM on Shakespeare, 32 streams of 64 steps.
model: char_rnn
data: shakespeare
batching: {strategy: stateful, size: 32, steps: 64}
optimizer: {name: adam, lr: 2e-3}
trainer: {epochs: 1, clip_norm: 5, validate_every: 1000000}  # like the peers, it saves nothing while it is timed
