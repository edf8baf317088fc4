doc: "`2 * abs(score - target) / (abs(score) + abs(target))`, from 0 to 2, and 0 where both are 0."
inputs: {x: [size], target: [size]}
predicts: numbers
target_range: [null, null]  # it depends on where zero is, so the target is not standardised
loss: mean(where(x == target, 0, 2 * abs(x - target) / (abs(x) + abs(target))), size)
