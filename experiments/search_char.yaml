# A sweep: Optuna searches the learning rate and the size (needs the optuna extra).
defaults: [lstm_char]
trainer.epochs: 1
hydra/sweeper: optuna
hydra/launcher: joblib
hydra.sweeper:
  n_trials: 20
  n_jobs: 2
  params:
    optimizer.lr: tag(log, interval(1e-4, 3e-2))
    model.nodes.rnn.size: [64, 128, 256]
