# A character model of an mLSTM layer and an sLSTM layer, on any text.
model:
  nodes:
    embed:  {op: embedding, input: chars, size: 128}
    matrix: {block: xlstm, input: embed, expand: 1}
    scalar: {block: xlstm_scalar, input: matrix}
    norm:   {op: layer_norm, input: scalar}
    logits: {op: dense, input: norm, size: next_char.classes}
    loss:   {op: cross_entropy, input: logits, target: next_char}
data: pydoc
batching: {strategy: stateful, size: 32, steps: 32}
optimizer: {name: adamw, lr: 1e-2, beta2: 0.99, weight_decay: 0.1}
schedule: {name: linear, warmup: 50}
trainer: {epochs: 3, clip_norm: 1}
precision: auto
