node: selective_scan
op: recurrence
options: {cell: selective_scan, size: 6}
levels: {words: {}}
inputs:
  x: {level: words, dims: [6]}
