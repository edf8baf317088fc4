doc: "`x * sigmoid(x)`."
output: x * sigmoid(x)
