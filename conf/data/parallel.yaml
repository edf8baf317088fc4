# Your own pairs of texts, in two files such as train.src and train.tgt: data.train=train.src.
name: parallel
format: parallel
fields:
  source: {type: subwords, column: src}
  target: {type: sequence, column: tgt, split: subwords}
