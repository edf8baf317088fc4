# Three perceptrons forecast the hourly series of M4, 48 hours ahead.
model: forecast_mlp
model.nodes.first.size: 512
model.nodes.second.size: 512
model.nodes.drop.rate: 0
model.nodes.steps.lr_factor: 1
model.nodes.loss.op: smape
data: m4_hourly
batching: {size: 128}
optimizer: {name: adam, lr: 1e-3}
schedule: {name: cosine, warmup: 100}
trainer: {max_steps: 8000, validate_every: 2000, clip_norm: 0.1, monitor: smape, members: 3}
