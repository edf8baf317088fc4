# One linear map forecasts all seven columns of ETTh1, 96 hours ahead.
model: forecast_linear
data: etth1
batching: {size: 256}
optimizer: {name: adam, lr: 1e-3}
schedule: cosine
trainer: {epochs: 5, monitor: mse}
