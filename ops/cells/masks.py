"""Random masks, each a pure function of the seed, the step, the node and its place in the cell."""

import zlib

from ops.base.arrays import Array
from ops.cells.expression import Mask
from ops.kernels.random import mix
from ops.plan.levels import LevelBuffers
from ops.plan.node_plan import NodePlan
from ops.plan.value import Value
from ops.runtime.lanes import Work, columns, if_less, keep, share, store, uniform


def draw(plan: NodePlan, level: LevelBuffers, mask: Mask, width: int, layer: str) -> Value:
    """`layer` sets apart the uses of a cell within a node."""
    out = Value(level.rows, width, False, plan.matrix(level.rows.capacity, width))
    key = zlib.crc32(f"{plan.path} {layer} {mask.place}".encode())
    chance = (plan.whole.feed.random, key, float(mask.rate), float(mask.kept), mask.locked)
    # The examples are a single run, so there it is the rows that earlier ranks take.
    before = (level.first_run, plan.integers(1) if level.parent else level.first)
    plan.call(draw_mask, level.runs, out.data, level.starts, level.lengths, *before, *chance, cost=50 * width)
    return out


def draw_mask(
    work: Work,
    out: Array,
    starts: Array,
    lengths: Array,
    first_run: Array,
    first_step: Array,
    random: Array,
    key: int,
    rate: float,
    kept: float,
    locked: int,
) -> None:
    """out[rows, width]; starts, lengths[runs]; random[seed, step]. Neither padding nor later rows change a mask."""
    width, counted = out.shape[1], out.shape[1] * (1 - locked)  # LLVM hangs on a choice by `locked` in the loop
    for run in share(work):
        own = mix(mix(mix(mix(key, random[0]), random[1]), first_run[0] + run), key)
        for step in range(lengths[run]):
            for column in columns(out):
                chance = uniform(own, (first_step[0] + step) * counted + column)
                store(out, starts[run] + step, column, keep(if_less(chance, rate, 0.0, kept), width - column, 0.0))
