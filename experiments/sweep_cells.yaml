# A sweep: three cells at two learning rates, twice each, in parallel.
defaults: [lstm_char]
trainer.epochs: 1
hydra/launcher: joblib
hydra.sweeper.params:
  model.nodes.rnn.cell: [lstm, gru, peephole]
  optimizer.lr: [1e-3, 3e-3]
  seed: [1, 2]
