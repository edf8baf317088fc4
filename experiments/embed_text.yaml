# A vector for each text, with no training: task=predict node=pool input=FILE output=FILE.
model:
  nodes:
    encoder: {pretrained: sentence-transformers/all-MiniLM-L6-v2, input: text}
    pool:    {op: pool, input: encoder, mode: mean}
data: table
batching: {strategy: bucketed, size: 32}
