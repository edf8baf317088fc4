# The rate falls smoothly, by `factor` over each epoch.
name: exponential
factor: 0.9
