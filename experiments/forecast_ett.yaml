# One perceptron, strongly regularised, forecasts all seven columns of ETTh1, 96 hours ahead.
model: forecast_mlp
model.nodes.first.size: 512
model.nodes.second.size: 256
model.nodes.drop.rate: 0.7
model.nodes.loss.op: huber
data: etth1
data.calendar: []
batching: {size: 256}
optimizer: {name: adamw, lr: 1e-3, weight_decay: 3}
schedule: cosine
trainer: {epochs: 3, monitor: mse, callbacks: [calibrate_forecasts]}
