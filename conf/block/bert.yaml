# The encoder of BERT (Devlin et al. 2019), from ids to each token's last hidden state.
inputs: [ids]
args:
  size: 768
  depth: 12
  heads: 12
  inner: 3072
  length: 512
  segment: true       # a learned vector for the first segment, which every token is in
  activation: gelu_exact
  eps: 1e-12
  dropout: 0.1
  attention_dropout: 0.1
  attended_dropout: 0.1
nodes:
  embed:     {op: embedding, input: ids, size: $size}
  positions: {op: positions, input: embed, length: $length, bias: $segment}
  norm:      {op: layer_norm, input: positions, eps: $eps}
  drop:      {op: dropout, input: norm, rate: $dropout}
  layers:
    block: bert_layer
    input: drop
    repeat: $depth
    heads: $heads
    inner: $inner
    activation: $activation
    eps: $eps
    dropout: $dropout
    attention_dropout: $attention_dropout
    attended_dropout: $attended_dropout
