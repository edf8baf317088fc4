doc: >-
  Each example picks its own partner from all those of the batch, by cosine similarity (Henderson et al. 2017,
  "Efficient Natural Language Response Suggestion for Smart Reply"). It has no target.
inputs: {anchor: [size], positive: [size]}
attends: {positive: batch}
options:
  scale: {value: 20, min: 0, doc: "The factor on the similarities: one over the temperature."}
equations:
  query: anchor / sqrt(sum(anchor ** 2, size) + 1e-24)
  key: positive / sqrt(sum(positive ** 2, size) + 1e-24)
  score: scale * sum(query * key, size)
loss: logsumexp(score, positive) - sum(own(positive) * score, positive)
