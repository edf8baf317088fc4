doc: The Gaussian error linear unit, in its tanh form (Hendrycks and Gimpel 2016).
output: x * sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x))
