# GPT-2 (Radford et al. 2019), from ids to each token's last hidden state. Tie the output with `share: NAME.embed`.
inputs: [ids]
args:
  size: 768
  depth: 12
  heads: 12
  inner: 3072
  length: 1024
  activation: gelu
  eps: 1e-5
  dropout: 0.1
  attention_dropout: 0.1
  embedding_dropout: 0.1
nodes:
  embed:     {op: embedding, input: ids, size: $size}
  positions: {op: positions, input: embed, length: $length}
  drop:      {op: dropout, input: positions, rate: $embedding_dropout}
  layers:
    block: transformer
    input: drop
    repeat: $depth
    heads: $heads
    causal: true
    bias: true
    activation: $activation
    dropout: $dropout
    attend_norm: {eps: $eps}
    attend: {dropout: $attention_dropout}
    feed_norm: {eps: $eps}
    feed: {grow: {size: $inner}}
  norm:      {op: layer_norm, input: layers, eps: $eps}
