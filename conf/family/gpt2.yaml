# GPT-2 stores its matrices as [inputs, outputs], with queries, keys and values side by side.
block: gpt2
architecture: GPT2
tokenizer: GPT2Tokenizer
args:
  size: n_embd
  depth: n_layer
  heads: n_head
  inner: [n_inner, {key: n_embd, times: 4}]
  length: n_positions
  activation:
    key: activation_function
    choices: {gelu: gelu_exact, gelu_new: gelu, gelu_pytorch_tanh: gelu, relu: relu, silu: silu, swish: silu}
  eps: layer_norm_epsilon
  dropout: resid_pdrop
  attention_dropout: attn_pdrop
  embedding_dropout: embd_pdrop
requires:
  is_causal: true
  scale_attn_weights: true
  scale_attn_by_inverse_layer_idx: false
  add_cross_attention: false
  pruned_heads: {}
rename: {"transformer.*": "*"}
weights:
  wte.weight: embed.weight
  wpe.weight: positions.weight
  h.*.ln_1.*: layers.*.attend_norm.*
  h.*.attn.c_attn.weight: {to: [layers.*.attend.W_q, layers.*.attend.W_k, layers.*.attend.W_v], transpose: true}
  h.*.attn.c_attn.bias: {to: [layers.*.attend.b_q, layers.*.attend.b_k, layers.*.attend.b_v]}
  h.*.attn.c_proj.weight: {to: layers.*.attend.W_o, transpose: true}
  h.*.attn.c_proj.bias: layers.*.attend.b_o
  h.*.ln_2.*: layers.*.feed_norm.*
  h.*.mlp.c_fc.*: {to: layers.*.feed.grow.*, transpose: true}
  h.*.mlp.c_proj.*: {to: layers.*.feed.shrink.*, transpose: true}
  ln_f.*: norm.*
unused: [h.*.attn.bias, h.*.attn.masked_bias, qa_outputs.*]
heads:
  language:
    architecture: LMHeadModel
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
    weights: {classifier.*: scores.*}
