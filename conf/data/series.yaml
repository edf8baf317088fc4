# Your own time series: data.train=sales.csv data.time=COLUMN data.target=COLUMN data.horizon=STEPS
name: series
horizon: 12
