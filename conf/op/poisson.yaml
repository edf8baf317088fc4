doc: >-
  The negative log-likelihood of counts, from the logarithm of their mean (Nelder and Wedderburn 1972, "Generalized
  Linear Models").
inputs: {x: [size], target: [size]}
predicts: numbers
target_range: [0, null]
loss: mean(exp(x) - target * x + lgamma(target + 1), size)
prediction: exp(x)
