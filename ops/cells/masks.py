"""Random masks and noise, each a pure function of the seed, the step, the node and its place in the cell."""

import zlib

from ops.base.arrays import Array
from ops.cells.expression import Mask
from ops.kernels.maths import PI, cos, log
from ops.kernels.random import mix
from ops.plan.levels import LevelBuffers
from ops.plan.node_plan import NodePlan
from ops.plan.value import Value
from ops.runtime.lanes import Work, columns, if_less, keep, share, sqrt, store, uniform

LEAST_UNIFORM = 2.0**-25  # in place of 0, so that its logarithm is finite


def draw(plan: NodePlan, level: LevelBuffers, mask: Mask, width: int, layer: str, pixels: int = 1) -> Value:
    """Add the call that draws a mask, and return its value. `layer` makes each layer of a node draw a different one."""
    rows = level.pixel_rows(pixels)
    out = Value(rows, width, False, plan.matrix(rows.capacity, width))
    key = zlib.crc32(f"{plan.path} {layer} {mask.place}".encode())
    # The examples are a single run, so there it is the rows that earlier ranks take.
    before = (level.first_run, plan.integers(1) if level.parent else level.first)
    places = (level.starts, level.lengths, *before, plan.whole.feed.random, key, pixels)
    if mask.kind == "dropout":
        plan.call(
            draw_mask, level.runs, out.data, *places, float(mask.rate), float(mask.kept), mask.locked, cost=50 * width
        )
    else:
        plan.call(draw_noise, level.runs, out.data, *places, mask.kind == "normal", cost=50 * width)
    return out


# `out` is [rows * pixels, width], `starts` and `lengths` are [runs], and `random` holds the seed and the step. Neither
# padding nor later rows change what is drawn.


def draw_mask(
    work: Work, out: Array, starts: Array, lengths: Array, first_run: Array, first_step: Array, random: Array,
    key: int, pixels: int, rate: float, kept: float, locked: int,
) -> None:  # fmt: skip
    width, counted = out.shape[1], out.shape[1] * (1 - locked)  # LLVM hangs on a choice by `locked` in the loop
    for run in share(work):
        own = mix(mix(mix(mix(key, random[0]), random[1]), first_run[0] + run), key)
        for step in range(lengths[run] * pixels):
            for column in columns(out):
                chance = uniform(own, (first_step[0] * pixels + step) * counted + column)
                mask = if_less(chance, rate, 0.0, kept)
                store(out, starts[run] * pixels + step, column, keep(mask, width - column, 0.0))


def draw_noise(
    work: Work, out: Array, starts: Array, lengths: Array, first_run: Array, first_step: Array, random: Array,
    key: int, pixels: int, normal: int,
) -> None:  # fmt: skip
    width = out.shape[1]
    for run in share(work):
        own = mix(mix(mix(mix(key, random[0]), random[1]), first_run[0] + run), key)
        for step in range(lengths[run] * pixels):
            for column in columns(out):
                counter = (first_step[0] * pixels + step) * width + column
                noise = uniform(own, counter)
                noise = if_less(noise, LEAST_UNIFORM, LEAST_UNIFORM, noise)
                if normal:  # by the Box-Muller transform
                    noise = sqrt(log(noise) * -2.0) * cos(uniform(mix(own, 1), counter) * (2 * PI))
                store(out, starts[run] * pixels + step, column, keep(noise, width - column, 0.0))
