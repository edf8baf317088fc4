# Hourly readings of an electricity transformer, split as its benchmark is.
name: etth1
source: etth1
time: date
target: [HUFL, HULL, MUFL, MULL, LUFL, LULL, OT]
horizon: 96
context: 336
stride: 1
split_steps: {train: 8640, valid: 2880, test: 2880}
