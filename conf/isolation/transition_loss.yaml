# The trees (a b) and c are SHIFT SHIFT REDUCE, and SHIFT. A score of log 3 gives a probability of 3/4.
node: transition_loss
op: transition_loss
levels:
  words: {lengths: [2, 1]}
  nodes: {leaves: words, parents: [[2, 2, -1], [-1]]}
inputs:
  scores: {level: nodes, values: [[0, 0], [0, 1.0986123], [0, 1.0986123], [1.0986123, 0]]}
  tree: {level: nodes, classes: 1}
expected: [0.6931472, 1.3862944, 0.2876821, 0.2876821]
