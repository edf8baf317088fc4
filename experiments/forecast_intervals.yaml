# As forecast, with an 80% interval around each value.
defaults: [forecast]
model.nodes.effect.size: 3
model.nodes.loss.op: quantile
model.nodes.loss.quantiles: [0.1, 0.5, 0.9]
