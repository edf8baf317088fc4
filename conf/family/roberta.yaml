# RoBERTa is BERT with its positions counted from the id after that of padding.
like: bert
args:
  length: {key: max_position_embeddings, plus: -2}
requires: {pad_token_id: 1}
rename: {"roberta.*": "*"}
weights:
  embeddings.position_embeddings.weight: {to: positions.weight, from_row: 2}
unused: [lm_head.*]
