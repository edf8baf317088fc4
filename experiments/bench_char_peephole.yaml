# Benchmark: the character model with the cell peephole.
defaults: [bench_char_lstm]
model.nodes.rnn.cell: peephole
