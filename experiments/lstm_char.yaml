# A character LSTM on any text.
model: char_rnn
data: pydoc
batching: {strategy: stateful, size: 32, steps: 64}
optimizer: {name: adam, lr: 7e-3}
schedule: cosine
trainer: {epochs: 16, clip_norm: 5}
