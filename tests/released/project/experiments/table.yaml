model:
  nodes:
    colours: {op: embedding, input: colour, size: 2}
    embed:   {op: embedding, input: note, size: 4}
    mean:    {op: pool, input: embed, mode: mean}
    row:     {op: concat, input: [x, colours, mean]}
    hidden:  {op: dense, input: row, size: 4, activation: tanh}
    logits:  {op: dense, input: hidden, size: sign.classes}
    loss:    {op: cross_entropy, input: logits, target: sign, class_weights: {up: 2}}
data:
  format: csv
  train: table.csv
  valid_fraction: 0.25
  fields:
    x:      {type: number, column: [a, b]}
    colour: {type: category}
    note:   {type: text, lower: true}
    sign:   {type: class}
batching: {strategy: padded, size: 6}
trainer: {epochs: 4}
optimizer: {name: adam, lr: 0.03}
tracking: {enabled: false}
threads: 1
