# Classifies the texts of your own table: data.train=FILE data.text=COLUMN data.label=COLUMN.
model:
  nodes:
    # What a text holds: its words, pairs of words and runs of letters, weighted by TF-IDF.
    ngrams:   {op: embedding, input: text_ngrams, size: 64, init: {kind: normal, scale: 0.01}}
    thin:     {op: dropout, input: text_weights, rate: 0.2}
    weighted: {op: multiply, input: [ngrams, thin]}
    bag:      {op: pool, input: weighted, mode: sum}
    active:   {op: relu, input: bag}
    drop_bag: {op: dropout, input: active, rate: 0.3}
    scores:   {op: dense, input: drop_bag, size: label.size}
    # Its phrases: a convolution over its words.
    embed:    {op: embedding, input: text, size: 48, init: {kind: normal, scale: 0.1}}
    drop_in:  {op: dropout, input: embed, rate: 0.2}
    phrases:  {op: conv1d, input: drop_in, size: 128, kernel: 3, activation: relu}
    pool:     {op: pool, input: phrases, mode: max}
    drop_out: {op: dropout, input: pool, rate: 0.4}
    logits:   {op: dense, input: drop_out, size: label.size}
    # Validation decides how much each counts.
    blend:    {op: calibration, input: [scores, logits]}
    loss:     {op: auto, input: blend, target: label}
data: table
data.fields.text.ngrams: 100000
batching: {strategy: bucketed, size: 64, noise: 0.5}
# Adagrad changes only the rows that a batch reads. With this eps, a rare n-gram moves little.
optimizer: {name: adagrad, lr: 0.1, eps: 1e-3}
schedule: linear
trainer: {members: 5, epochs: "min(60, 1000 / sqrt(examples))", validation_gap: 100}
