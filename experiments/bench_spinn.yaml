# Benchmark: the TreeLSTM of bench_tree with an LSTM tracker, and a loss on every transition too.
defaults: [bench_tree]
model.nodes.rnn: {tracker: lstm, tracker_size: 64}
model.nodes.parse: {op: transition_loss, input: rnn.transitions, target: tree}
batching.strategy: shift_reduce
