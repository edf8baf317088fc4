# Llama (Touvron et al. 2023), from ids to each token's last hidden state.
inputs: [ids]
args:
  size: 4096
  depth: 32
  heads: 32
  key_heads: null
  head_size: null
  head_norm: null
  inner: 11008
  length: 2048        # the most tokens that it was trained on
  activation: silu
  eps: 1e-6
  attention_dropout: 0.0
  attention_bias: false
  output_bias: false
  feed_bias: false
  rotary_base: 10000.0
  rotary_factor: 1.0  # this and the next three are attention's rotary_scaling
  rotary_low: 1.0
  rotary_high: 4.0
  rotary_length: 8192
nodes:
  embed: {op: embedding, input: ids, size: $size}
  layers:
    block: llama_layer
    input: embed
    repeat: $depth
    heads: $heads
    inner: $inner
    activation: $activation
    eps: $eps
    feed_bias: $feed_bias
    attend:
      key_heads: $key_heads
      head_size: $head_size
      head_norm: $head_norm
      dropout: $attention_dropout
      bias: $attention_bias
      output_bias: $output_bias
      rotary_base: $rotary_base
      rotary_scaling: [$rotary_factor, $rotary_low, $rotary_high, $rotary_length]
  norm:  {op: rms_norm, input: layers, eps: $eps}
