doc: The Gaussian error linear unit, in its tanh form (Hendrycks and Gimpel 2016).
output: x * sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * x ** 2))
