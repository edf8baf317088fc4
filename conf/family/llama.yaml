# Llama 1 to 3, and the models that keep its layout, such as SmolLM2 and TinyLlama.
block: llama
architecture: Llama
tokenizer: LlamaTokenizer
defaults: {tie_word_embeddings: false}
args:
  size: hidden_size
  depth: num_hidden_layers
  heads: num_attention_heads
  key_heads: num_key_value_heads
  head_size: head_dim
  inner: intermediate_size
  length: max_position_embeddings
  activation:
    key: hidden_act
    choices: {gelu: gelu_exact, gelu_new: gelu, gelu_pytorch_tanh: gelu, relu: relu, silu: silu, swish: silu}
  eps: rms_norm_eps
  attention_dropout: attention_dropout
  attention_bias: attention_bias
  output_bias: attention_bias
  feed_bias: mlp_bias
  # transformers 5 moved these into rope_parameters, but still lets rope_scaling come first.
  rotary_base: [rope_scaling.rope_theta, rope_parameters.rope_theta, rope_theta]
  rotary_factor:  # the type `default` ignores a factor
    - {key: rope_scaling.rope_type, choices: {default: 1, llama3: null}}
    - rope_scaling.factor
    - {key: rope_parameters.rope_type, choices: {default: 1, llama3: null}}
    - rope_parameters.factor
  rotary_low: [rope_scaling.low_freq_factor, rope_parameters.low_freq_factor]
  rotary_high: [rope_scaling.high_freq_factor, rope_parameters.high_freq_factor]
  rotary_length: [rope_scaling.original_max_position_embeddings, rope_parameters.original_max_position_embeddings]
requires:
  is_causal: true
  rope_parameters.rope_type: [default, llama3]
  rope_parameters.type: [default, llama3]
  rope_scaling.rope_type: [default, llama3]
  rope_scaling.type: [default, llama3]
  rope_parameters.partial_rotary_factor: 1
  rope_scaling.partial_rotary_factor: 1
  partial_rotary_factor: 1
rename: {"model.*": "*"}
weights:
  embed_tokens.weight: embed.weight
  layers.*.input_layernorm.weight: layers.*.attend_norm.weight
  layers.*.self_attn.q_proj.weight: layers.*.attend.W_q
  layers.*.self_attn.q_proj.bias: layers.*.attend.b_q
  layers.*.self_attn.k_proj.weight: layers.*.attend.W_k
  layers.*.self_attn.k_proj.bias: layers.*.attend.b_k
  layers.*.self_attn.v_proj.weight: layers.*.attend.W_v
  layers.*.self_attn.v_proj.bias: layers.*.attend.b_v
  layers.*.self_attn.o_proj.weight: layers.*.attend.W_o
  layers.*.self_attn.o_proj.bias: layers.*.attend.b_o
  layers.*.post_attention_layernorm.weight: layers.*.feed_norm.weight
  layers.*.mlp.gate_proj.*: layers.*.gate.*
  layers.*.mlp.up_proj.*: layers.*.grow.*
  layers.*.mlp.down_proj.*: layers.*.shrink.*
  norm.weight: norm.weight
unused: [layers.*.self_attn.rotary_emb.inv_freq]
heads:
  language:
    architecture: ForCausalLM
    tied: embed
    nodes:
      scores: {op: dense, input: x, size: $size, bias: false}
    weights: {lm_head.weight: scores.weight}
  sequence:
    architecture: ForSequenceClassification
    nodes:
      last:   {op: pool, input: x, mode: last}
      scores: {op: dense, input: last, size: $size, bias: false}
    weights: {score.weight: scores.weight}
  token:
    architecture: ForTokenClassification
    nodes:
      scores: {op: dense, input: x, size: $size}
    weights: {score.*: scores.*}
