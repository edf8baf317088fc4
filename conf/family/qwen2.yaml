# Qwen2 and Qwen2.5 are Llama with biases on the queries, keys and values.
like: llama
architecture: Qwen2
tokenizer: Qwen2Tokenizer
args:
  attention_bias: {value: true}
  output_bias: {value: false}
requires: {use_sliding_window: false}
