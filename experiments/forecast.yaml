# Forecasts your own series: data.train=FILE data.time=COLUMN data.target=COLUMN data.horizon=STEPS
model: forecast_smoothing
data: series
batching: {size: 128}
optimizer: {name: adamw, lr: 3e-3, weight_decay: 1}
schedule: cosine
trainer:
  max_steps: 600
  validate_every: 200
  average: 0.98
  clip_norm: 1
  callbacks: [calibrate_forecasts]
  refit: true
