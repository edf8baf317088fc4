# Spelling to sounds: a bidirectional LSTM encodes, and an LSTM with Luong's attention decodes.
model:
  nodes:
    letters:      {op: embedding, input: source, size: 64}
    letters_drop: {op: dropout, input: letters, rate: 0.3}
    encoder:      {op: recurrence, input: letters_drop, cell: lstm, size: 128, direction: both}
    sounds:       {op: embedding, input: target, size: 64}
    sounds_drop:  {op: dropout, input: sounds, rate: 0.3}
    decoder:      {op: recurrence, input: [sounds_drop, encoder], cell: luong, size: 256}
    decoder_drop: {op: dropout, input: decoder, rate: 0.3}
    logits:       {op: dense, input: decoder_drop, size: target.classes}
    loss:         {op: cross_entropy, input: logits, target: target, label_smoothing: 0.1}
data: g2p_fre
batching: {strategy: bucketed, size: 32, noise: 0.5}
optimizer: {name: adam, lr: 3e-3}
schedule: cosine
trainer: {epochs: 20, clip_norm: 5, monitor: exact_match}
beam: 5
