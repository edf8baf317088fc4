# The 414 hourly series of the M4 competition, one in each row. The test file holds the next 48 hours.
name: m4_hourly
source: m4_hourly
layout: series_per_row
series: V1
target: V*
horizon: 48
context: 336
season: 24
split_steps: {valid: 48}
