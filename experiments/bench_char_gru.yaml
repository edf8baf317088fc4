# Benchmark: the character model with the cell gru.
defaults: [bench_char_lstm]
model.nodes.rnn.cell: gru
