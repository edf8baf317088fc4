# Qwen3 is Llama with an RMS norm on each head's queries and keys.
like: llama
architecture: Qwen3
tokenizer: Qwen2Tokenizer
args:
  head_size: [head_dim, {value: 128}]
  head_norm: [rms_norm_eps, {value: 1e-6}]
requires: {use_sliding_window: false}
weights:
  layers.*.self_attn.q_norm.weight: layers.*.attend.g_q
  layers.*.self_attn.k_norm.weight: layers.*.attend.g_k
