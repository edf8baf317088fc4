# A table's numbers and codes through two hidden layers.
nodes:
  numbers: {op: dense, input: features, size: 128}
  embed:   {op: embedding, input: codes, size: numbers.size, init: {kind: normal, scale: 0.01}}
  thin:    {op: dropout, input: embed, rate: 0.2}
  classes: {op: pool, input: thin, mode: sum}
  row:     {op: add, input: [numbers, classes]}
  active:  {op: silu, input: row}
  drop:    {op: dropout, input: active, rate: 0.1}
  hidden:  {op: dense, input: drop, size: 128, activation: silu}
  scores:  {op: dense, input: hidden, size: label.size}
  loss:    {op: auto, input: scores, target: label}
