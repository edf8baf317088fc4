# A tracker that shows what it reads, as the digits buffer, top and second. The trees are ((2 3) 4) and 7.
node: spinn
op: recursion
options: {cell: total, size: 1, tracker: digits, tracker_size: 1, output: tracker}
cells:
  total:
    state: [h]
    equations:
      h: x * (1 - min(left.h, 1)) + left.h + right.h  # a branch ignores the tracker
  digits:
    inputs: [buffer, top, second]
    state: [h]
    equations: {h: 100 * buffer + 10 * top + second}
levels:
  words: {lengths: [3, 1]}
  nodes: {leaves: words, parents: [[2, 2, 4, 4, -1], [-1]]}
inputs:
  x: {level: words, values: [2, 3, 4, 7]}
  tree: {level: nodes, classes: 1}
expected: [200, 320, 432, 450, 45, 700]
