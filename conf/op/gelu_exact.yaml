doc: "The Gaussian error linear unit: `x * (1 + erf(x / sqrt(2))) / 2`."
output: gelu_exact(x)
