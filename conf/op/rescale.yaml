doc: "`centre + spread * x`. Its second input holds those two numbers, for each row or for each sequence."
axes: {part: 2}
inputs: {x: [size], units: [part]}
equations:
  centre: sum(units * (index(part) == 0), part)
  spread: sum(units * (index(part) == 1), part)
output: centre + spread * x
