doc: The absolute error, which aims at the median. For intermittent demand it is the squared one, which aims at the mean.
inputs: {x: [size], is_intermittent: [], target: [size]}
predicts: numbers
loss: mean(where(is_intermittent > 0, (x - target) ** 2, abs(x - target)), size)
