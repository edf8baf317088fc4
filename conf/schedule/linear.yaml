# A straight line, from optimizer.lr down to `floor` times that at the last step.
name: linear
floor: 0.0
