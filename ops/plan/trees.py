"""When each node of a forest can be computed. A forest is each row's parent row, or -1; nothing here recurses."""

import numpy as np

from ops.base.arrays import Array
from ops.runtime.lanes import Work
from ops.runtime.program import run_once


def heights(parents: Array) -> Array:
    """0 for a leaf, else one more than its highest child; -1 on a cycle."""
    return _measure(parents)[0]


def post_order(parents: Array) -> Array:
    """Return each node's place in its tree when children come first, which is the transition that makes it."""
    return _measure(parents)[1]


def _measure(parents: Array) -> Array:
    results = np.zeros((5, len(parents)), np.int64)
    run_once(measure_forest, len(parents), parents.astype(np.int64), *results)
    return results


# Every array is [rows]. `waiting`, `size` and `order` are scratch, and start as zeros.


def measure_forest(
    work: Work, parents: Array, height: Array, place: Array, waiting: Array, size: Array, order: Array
) -> None:
    rows, done = work.stop, 0
    for row in range(rows):
        if parents[row] >= 0:
            waiting[parents[row]] += 1
    for leaf in range(rows):
        row = leaf
        while row >= 0 and waiting[row] == 0:  # climb for as long as this was the last child
            waiting[row], order[done], parent = -1, row, parents[row]
            size[row] += 1
            done += 1
            if parent >= 0:
                height[parent] = max(height[parent], height[row] + 1)
                size[parent] += size[row]
                waiting[parent] -= 1
            row = parent
    for row in range(rows):
        if waiting[row] > 0:
            height[row] = -1
        waiting[row] = 0
    for row in range(rows):  # first the nodes under earlier siblings, then those before the parent
        if parents[row] >= 0:
            place[row] = waiting[parents[row]]
            waiting[parents[row]] += size[row]
    for index in range(done - 1, -1, -1):
        if parents[order[index]] >= 0:
            place[order[index]] += place[parents[order[index]]]
    for row in range(rows):
        place[row] += size[row] - 1
