# Replay with: run task=isolate isolation_file=embed.yaml
version: 1
node: embed
op: embedding
options: {size: 4, one_hot: false, pretrained: null}
levels:
  words:
    lengths: [4, 6]
inputs:
  words: {level: words, classes: 3, values: inputs/words}
weights: {weight: weights/weight}
expected: expected
tolerance: {value: 0.0001, gradient: 0.001}
arrays: embed.safetensors
