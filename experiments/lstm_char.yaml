# A character LSTM on any text.
model: char_rnn
data: pydoc
batching: {strategy: stateful, size: 32, steps: 32}
optimizer: {name: adamw, lr: 1e-2, beta2: 0.99, weight_decay: 0.07}
schedule: linear
trainer: {epochs: 8, clip_norm: 5}
precision: auto
