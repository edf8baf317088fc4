# The rate is multiplied by `factor` after each `every` epochs.
name: step
factor: 0.5
every: 1
