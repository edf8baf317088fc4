# Benchmark: Mamba's recurrence between two dense layers, on Shakespeare, 16 streams of 128 steps.
model:
  nodes:
    embed:  {op: embedding, input: chars, size: 128}
    grow:   {op: dense, input: embed, size: 256, activation: silu}
    scan:   {op: recurrence, input: grow, cell: selective_scan, size: 256}
    logits: {op: dense, input: scan, size: next_char.classes}
    loss:   {op: cross_entropy, input: logits, target: next_char}
data: shakespeare
batching: {strategy: stateful, size: 16, steps: 128}
optimizer: {name: adam, lr: 2e-3}
trainer: {epochs: 1, clip_norm: 5, validate_every: 1000000}  # like the peers, it saves nothing while it is timed
