# The fastest strategy that fits the model and the data.
strategy: auto
