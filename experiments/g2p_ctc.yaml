# Spelling to sounds with no decoder. A word with more sounds than letters can't be aligned, and is counted.
model:
  nodes:
    letters:      {op: embedding, input: source, size: 64}
    letters_drop: {op: dropout, input: letters, rate: 0.2}
    encoder:      {op: recurrence, input: letters_drop, cell: lstm, size: 128, direction: both}
    encoder_drop: {op: dropout, input: encoder, rate: 0.3}
    logits:       {op: dense, input: encoder_drop, size: target.classes}
    loss:         {op: ctc, input: logits, target: target}
data: g2p_fre
batching: {strategy: bucketed, size: 32, noise: 0.5}
optimizer: {name: adam, lr: 6e-3}
schedule: cosine
trainer: {epochs: 15, clip_norm: 5, monitor: exact_match}
