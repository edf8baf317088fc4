# DistilBERT is BERT with no segments, and no dropout after attention.
block: bert
architecture: DistilBert
tokenizer: DistilBertTokenizer
args:
  size: dim
  depth: n_layers
  heads: n_heads
  inner: hidden_dim
  length: max_position_embeddings
  activation:
    key: activation
    choices: {gelu: gelu_exact, gelu_new: gelu, gelu_pytorch_tanh: gelu, relu: relu, silu: silu, swish: silu}
  dropout: dropout
  attention_dropout: attention_dropout
  attended_dropout: {value: 0}
  segment: {value: false}
requires: {is_causal: false, pruned_heads: {}}
rename: {"distilbert.*": "*", "*.gamma": "*.weight", "*.beta": "*.bias"}
weights:
  embeddings.word_embeddings.weight: embed.weight
  embeddings.position_embeddings.weight: positions.weight
  embeddings.LayerNorm.*: norm.*
  transformer.layer.*.attention.q_lin.weight: layers.*.attend.W_q
  transformer.layer.*.attention.q_lin.bias: layers.*.attend.b_q
  transformer.layer.*.attention.k_lin.weight: layers.*.attend.W_k
  transformer.layer.*.attention.k_lin.bias: layers.*.attend.b_k
  transformer.layer.*.attention.v_lin.weight: layers.*.attend.W_v
  transformer.layer.*.attention.v_lin.bias: layers.*.attend.b_v
  transformer.layer.*.attention.out_lin.weight: layers.*.attend.W_o
  transformer.layer.*.attention.out_lin.bias: layers.*.attend.b_o
  transformer.layer.*.sa_layer_norm.*: layers.*.attend_norm.*
  transformer.layer.*.ffn.lin1.*: layers.*.grow.*
  transformer.layer.*.ffn.lin2.*: layers.*.shrink.*
  transformer.layer.*.output_layer_norm.*: layers.*.feed_norm.*
unused: [embeddings.position_ids, qa_outputs.*]
heads:
  sequence:
    architecture: ForSequenceClassification
    args: {dropout: [seq_classif_dropout, {value: 0.2}]}
    nodes:
      first:  {op: pool, input: x, mode: first}
      pooler: {op: dense, input: first, size: x.size, activation: relu}
      drop:   {op: dropout, input: pooler, rate: $dropout}
      scores: {op: dense, input: drop, size: $size}
    weights: {pre_classifier.*: pooler.*, classifier.*: scores.*}
  token:
    architecture: ForTokenClassification
    nodes:
      drop:   {op: dropout, input: x, rate: $dropout}
      scores: {op: dense, input: drop, size: $size}
    weights: {classifier.*: scores.*}
  masked:
    architecture: ForMaskedLM
    tied: embed
    nodes:
      transform: {op: dense, input: x, size: x.size, activation: $activation}
      norm:      {op: layer_norm, input: transform, eps: $eps}
      scores:    {op: dense, input: norm, size: $size}
    weights: {vocab_transform.*: transform.*, vocab_layer_norm.*: norm.*, vocab_projector.*: scores.*}
