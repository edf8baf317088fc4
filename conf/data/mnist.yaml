# MNIST digits, 1 x 28 x 28, scaled to 0-1. Validation is split off the training file.
name: mnist
source: mnist
fields:
  image: {type: image}
  label: {type: class}
