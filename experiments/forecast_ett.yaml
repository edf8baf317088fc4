# Four small perceptrons forecast all seven columns of ETTh1, 96 hours ahead.
model: forecast_mlp
model.nodes.first.size: 256
model.nodes.drop.rate: 0.5
data: etth1
data.calendar: []
batching: {size: 256}
optimizer: {name: adam, lr: 1e-3}
schedule: cosine
trainer: {epochs: 3, monitor: mse, members: 4}
