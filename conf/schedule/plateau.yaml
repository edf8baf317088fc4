# The rate is multiplied by `factor` after `patience` validations without a better trainer.monitor.
name: plateau
factor: 0.5
patience: 1
