# SPINN: an LSTM tracker feeds a TreeLSTM.
node: spinn
op: recursion
options: {cell: treelstm, size: 7, tracker: lstm, tracker_size: 4}
levels:
  words: {}
  nodes: {leaves: words}
inputs:
  x: {level: words, dims: [5]}
  tree: {level: nodes, classes: 1}
