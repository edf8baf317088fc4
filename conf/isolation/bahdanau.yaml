node: bahdanau
op: recurrence
options: {cell: bahdanau, size: 6}
levels: {words: {}, source_words: {}}
inputs:
  x: {level: words, dims: [5]}
  source: {level: source_words, dims: [3]}
