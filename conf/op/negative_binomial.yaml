doc: >-
  The negative log-likelihood of counts whose variance is `mean + dispersion * mean ** 2`, from the logarithms of those
  two (Lawless 1987, "Negative Binomial and Mixed Poisson Regression").
inputs: {log_mean: [size], log_dispersion: null, target: [size]}
predicts: numbers
target_range: [0, null]
equations:
  r: exp(-log_dispersion)
  log_odds: log_mean + log_dispersion
  ways: lgamma(target + r) - lgamma(r) - lgamma(target + 1)
loss: mean(r * softplus(log_odds) + target * softplus(-log_odds) - ways, size)
prediction: exp(log_mean)
