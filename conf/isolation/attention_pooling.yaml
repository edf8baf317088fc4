# One query for each sentence attends to its words.
node: attend
op: attention
options: {heads: 2}
levels: {words: {}}
inputs:
  query: {dims: [6]}
  x: {level: words, dims: [5]}
