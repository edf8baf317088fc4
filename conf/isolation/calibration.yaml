# In evaluation mode, each input is weighed by its scale.
node: calibration
op: calibration
levels: {words: {}}
inputs:
  a: {level: words, dims: [3]}
  b: {level: words, dims: [3]}
