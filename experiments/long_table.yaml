# Predicts a label for each series of your own long table: data.train=FILE data.series=ID data.time=TIME data.label=COLUMN.
model:
  nodes:
    # For signals: a linear model of how often fixed, random patterns occur in random mixtures of the columns.
    mixed:    {op: dense, input: steps, size: 32, bias: false, frozen: true, init: {kind: he, scale: 0.7}}
    patterns: {op: rocket, input: mixed}
    scaled:   {op: batch_norm, input: patterns, eps: 1e-3, momentum: 0.05, lr_factor: 0}
    thin:     {op: dropout, input: scaled, rate: 0.3}
    linear:   {op: dense, input: thin, size: label.size, init: {kind: constant}, lr_factor: 0.05}
    # Small scores make it fit as ridge regression does, which suits few series.
    penalty:  {op: loss, input: linear, formula: "training * sum(x ** 2, size)", weight: 0.015}
    # For a few uneven visits: a GRU.
    rnn:      {op: recurrence, input: steps, cell: gru, size: 32}
    last:     {op: pool, input: rnn, mode: last}
    mean:     {op: pool, input: rnn, mode: mean}
    summary:  {op: concat, input: [last, mean]}
    drop:     {op: dropout, input: summary, rate: 0.1}
    scores:   {op: dense, input: drop, size: label.size}
    # Validation decides how much each counts.
    blend:    {op: calibration, input: [linear, scores]}
    loss:     {op: auto, input: blend, target: label}
data: long_table
# Batches of like length would let the batch norm take away what the length says.
batching: {strategy: padded, size: 32}
optimizer: {name: adamw, lr: 6e-3, weight_decay: 0.05}
schedule: cosine
trainer: {members: 5, epochs: "min(80, 600 / sqrt(examples))", validation_gap: 25, patience: 8, clip_norm: 5, refit: true}
