doc: "`log(1 + exp(x))`."
output: softplus(x)
