# Forecasts your own series: data.train=FILE data.time=COLUMN data.target=COLUMN data.horizon=STEPS
model: forecast_mlp
data: series
batching: {size: 64}
optimizer: {name: adamw, lr: 1e-3, weight_decay: 1}
schedule: cosine
trainer: {max_steps: 1500, validate_every: 100, validate_first: true, clip_norm: 1}
