# Shuffled minibatches of fixed-size examples.
strategy: rows
