# A character LSTM on any text.
model: char_rnn
data: pydoc
batching: {strategy: stateful, size: 32, steps: 64}
optimizer: {name: adam, lr: 4e-3}
schedule: cosine
trainer: {epochs: 12, clip_norm: 5}
