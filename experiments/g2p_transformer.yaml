# Spelling to sounds with a Transformer.
model:
  nodes:
    letters:       {op: embedding, input: source, size: 96}
    letter_places: {op: positions, input: letters, kind: sinusoidal}
    encoder:       {block: transformer, input: letter_places, repeat: 2, rotary: true, expand: 2, dropout: 0.1}
    encoded:       {op: layer_norm, input: encoder}
    sounds:        {op: embedding, input: target, size: 96}
    sound_places:  {op: positions, input: sounds, kind: sinusoidal}
    decoder:       {block: decoder, input: [sound_places, encoded], repeat: 2, rotary: true, expand: 2, dropout: 0.1}
    decoded:       {op: layer_norm, input: decoder}
    logits:        {op: dense, input: decoded, size: target.classes}
    loss:          {op: cross_entropy, input: logits, target: target, label_smoothing: 0.1}
data: g2p_fre
batching: {strategy: bucketed, size: 32, noise: 0.5}
optimizer: {name: adamw, lr: 3e-3, weight_decay: 0.1}
schedule: {name: cosine, warmup: 200}
trainer: {epochs: 30, clip_norm: 1, monitor: exact_match}
beam: 5
