# RoBERTa is BERT with its positions counted from the id after that of padding.
like: bert
architecture: Roberta
tokenizer: RobertaTokenizer
args:
  length: {key: max_position_embeddings, plus: -2}
requires: {pad_token_id: 1}
rename: {"roberta.*": "*"}
weights:
  embeddings.position_embeddings.weight: {to: positions.weight, from_row: 2}
unused: [lm_head.*]
heads:
  sequence:
    architecture: ForSequenceClassification
    args: {dropout: classifier_dropout}
    nodes:
      first:      {op: pool, input: x, mode: first}
      first_drop: {op: dropout, input: first, rate: $dropout}
      pooler:     {op: dense, input: first_drop, size: x.size, activation: tanh}
      drop:       {op: dropout, input: pooler, rate: $dropout}
      scores:     {op: dense, input: drop, size: $size}
    weights: {classifier.dense.*: pooler.*, classifier.out_proj.*: scores.*}
  masked:
    architecture: ForMaskedLM
    tied: embed
    nodes:
      transform: {op: dense, input: x, size: x.size, activation: gelu_exact}
      norm:      {op: layer_norm, input: transform, eps: $eps}
      scores:    {op: dense, input: norm, size: $size}
    weights:
      lm_head.dense.*: transform.*
      lm_head.layer_norm.*: norm.*
      lm_head.decoder.weight: scores.weight
      lm_head.bias: scores.bias
      lm_head.decoder.bias: scores.bias
