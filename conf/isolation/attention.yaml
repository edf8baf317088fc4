# With W_q at zero every score is equal, so each row gives the mean of itself and the rows before it.
node: attend
op: attention
options: {causal: true}
levels:
  words: {lengths: [3, 2]}
inputs:
  x: {level: words, values: [1, 2, 6, 8, 16]}
weights: {W_q: 0, W_k: 1, W_v: 1, W_o: 1}
expected: [1, 1.5, 3, 8, 12]
