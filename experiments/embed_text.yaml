# A vector for each text, as the model's publisher defines it, with no training: task=predict node=pool input=FILE output=FILE.
model:
  nodes:
    encoder: {pretrained: sentence-transformers/all-MiniLM-L6-v2, input: text}
    pool:    {pretrained: encoder, head: embedding, input: encoder}
data: table
batching: {strategy: bucketed, size: 32}
