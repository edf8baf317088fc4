# BERT, and the models that keep its layout, such as MiniLM and E5.
block: bert
architecture: Bert
tokenizer: BertTokenizer
args:
  size: hidden_size
  depth: num_hidden_layers
  heads: num_attention_heads
  inner: intermediate_size
  length: max_position_embeddings
  activation:
    key: hidden_act
    choices: {gelu: gelu_exact, gelu_new: gelu, gelu_pytorch_tanh: gelu, relu: relu, silu: silu, swish: silu}
  eps: layer_norm_eps
  dropout: hidden_dropout_prob
  attended_dropout: hidden_dropout_prob
  attention_dropout: attention_probs_dropout_prob
requires:
  position_embedding_type: absolute
  is_decoder: false
  is_causal: false
  add_cross_attention: false
  pruned_heads: {}
rename: {"bert.*": "*", "*.gamma": "*.weight", "*.beta": "*.bias"}
weights:
  embeddings.word_embeddings.weight: embed.weight
  embeddings.position_embeddings.weight: positions.weight
  embeddings.token_type_embeddings.weight: {to: positions.bias, row: 0}
  embeddings.LayerNorm.*: norm.*
  encoder.layer.*.attention.self.query.weight: layers.*.attend.W_q
  encoder.layer.*.attention.self.query.bias: layers.*.attend.b_q
  encoder.layer.*.attention.self.key.weight: layers.*.attend.W_k
  encoder.layer.*.attention.self.key.bias: layers.*.attend.b_k
  encoder.layer.*.attention.self.value.weight: layers.*.attend.W_v
  encoder.layer.*.attention.self.value.bias: layers.*.attend.b_v
  encoder.layer.*.attention.output.dense.weight: layers.*.attend.W_o
  encoder.layer.*.attention.output.dense.bias: layers.*.attend.b_o
  encoder.layer.*.attention.output.LayerNorm.*: layers.*.attend_norm.*
  encoder.layer.*.intermediate.dense.*: layers.*.grow.*
  encoder.layer.*.output.dense.*: layers.*.shrink.*
  encoder.layer.*.output.LayerNorm.*: layers.*.feed_norm.*
unused: [embeddings.position_ids, embeddings.token_type_ids, pooler.dense.*, cls.*, qa_outputs.*]
pair:
  nodes:
    segment:   {op: embedding, input: segments, size: $size}
    segmented: {op: add, input: [embed, segment]}
    positions: {input: segmented, bias: false}
  weights:
    embeddings.token_type_embeddings.weight: segment.weight
heads:
  sequence:
    architecture: ForSequenceClassification
    args: {dropout: classifier_dropout}
    nodes:
      first:  {op: pool, input: x, mode: first}
      pooler: {op: dense, input: first, size: x.size, activation: tanh}
      drop:   {op: dropout, input: pooler, rate: $dropout}
      scores: {op: dense, input: drop, size: $size}
    weights: {bert.pooler.dense.*: pooler.*, classifier.*: scores.*}
  token:
    architecture: ForTokenClassification
    args: {dropout: classifier_dropout}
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
    weights:
      cls.predictions.transform.dense.*: transform.*
      cls.predictions.transform.LayerNorm.*: norm.*
      cls.predictions.decoder.weight: scores.weight
      cls.predictions.bias: scores.bias
      cls.predictions.decoder.bias: scores.bias
