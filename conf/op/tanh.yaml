doc: The hyperbolic tangent.
output: tanh(x)
