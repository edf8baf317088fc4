doc: >-
  The negative log-likelihood of numbers, from their mean and the logarithm of their variance (Nix and Weigend 1994,
  "Estimating the Mean and Variance of the Target Probability Distribution").
inputs: {mean: [size], log_variance: null, target: [size]}
predicts: numbers
loss: mean((target - mean) ** 2 * exp(-log_variance) + log_variance + log(2 * pi), size) / 2
