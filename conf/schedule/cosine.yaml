# Half a cosine, from optimizer.lr down to `floor` times that at the last step.
name: cosine
floor: 0.0
