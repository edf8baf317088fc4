# Benchmark: the character LSTM with 128 streams of 200 steps.
defaults: [bench_char_lstm]
batching.size: 128
batching.steps: 200
