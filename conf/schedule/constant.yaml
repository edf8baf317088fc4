# The rate stays at optimizer.lr.
name: constant
