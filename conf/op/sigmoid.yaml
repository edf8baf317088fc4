doc: "`1 / (1 + exp(-x))`."
output: sigmoid(x)
