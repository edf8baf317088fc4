# Benchmark: Hungarian spelling to sounds, with a bidirectional LSTM and Luong's decoder.
model:
  nodes:
    letters: {op: embedding, input: source, size: 64}
    encoder: {op: recurrence, input: letters, cell: lstm, size: 128, direction: both}
    sounds:  {op: embedding, input: target, size: 64}
    decoder: {op: recurrence, input: [sounds, encoder], cell: luong, size: 256}
    logits:  {op: dense, input: decoder, size: target.classes}
    loss:    {op: cross_entropy, input: logits, target: target}
data: g2p_hun
batching: {strategy: bucketed, size: 32, noise: 0}
optimizer: {name: adam, lr: 2e-3}
trainer: {epochs: 4, validate_every: 1000000}  # like the peers, it saves nothing while it is timed
