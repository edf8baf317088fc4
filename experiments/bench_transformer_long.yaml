# Benchmark: four Transformer layers of width 256 on Shakespeare, 4 windows of 512 characters.
defaults: [bench_transformer]
model: {nodes: {embed: {size: 256}}}
batching: {size: 4, steps: 512}
trainer: {max_steps: 30}
