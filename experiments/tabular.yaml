# Predicts one column of your own table from the others: data.train=FILE data.label=COLUMN.
model:
  ops:
    gain:  # lets a column of noise fade
      vectors: {g: 1}
      output: g * x
    bend:  # a learned threshold and a learned wave, both of which a plain network is slow to find
      vectors: {centre: normal(), sharpness: 0.5 * normal(), frequency: normal(), phase: 6.28 * uniform(), g: 1}
      equations:
        threshold: tanh(3 * exp(sharpness) * (x - centre))
        wave: cos(3 * frequency * x + phase)
      output: g * (0.5 * threshold + 0.15 * wave)
  nodes:
    scaled:     {op: gain, input: features, lr_factor: 4, weight_decay: 0}
    copies:     {op: concat, input: [features, features, features, features, features, features, features, features]}
    bent:       {op: bend, input: copies, lr_factor: 2, weight_decay: 0}
    both:       {op: concat, input: [scaled, bent]}
    numbers:    {op: dense, input: both, size: 128}
    embed:      {op: embedding, input: codes, size: numbers.size, init: {kind: normal, scale: 0.01}}
    classes:    {op: pool, input: embed, mode: sum}
    row:        {op: add, input: [numbers, classes]}
    active:     {op: silu, input: row}
    drop:       {op: dropout, input: active, rate: 0.05}
    hidden:     {op: dense, input: drop, size: numbers.size, activation: silu}
    last:       {op: dense, input: hidden, size: numbers.size, activation: silu}
    scores:     {op: dense, input: last, size: label.size}
    calibrated: {op: calibration, input: scores}
    loss:       {op: auto, input: calibrated, target: label}
data: tabular
batching: {strategy: bucketed, size: 128, grows_from: 4000, noise: 1}
# Strong decay is what lets it ignore columns of noise. The average smooths the high rate.
optimizer: {name: adamw, lr: 1.5e-2, weight_decay: 0.4, beta2: 0.95}
schedule: {name: cosine, warmup: 4}
trainer:
  members: 8
  epochs: min(100, 4500 / sqrt(examples))
  min_steps: 400
  average: min(0.99, max(0, 1 - 4 / steps))  # of a short run, only the last part
  validation_gap: 40
  patience: 10
