"""Decides whether a cell runs as a scan, and chooses the axis for the SIMD lanes and the axis to slice."""

import functools
from dataclasses import dataclass

from ops.cells.compile import CellSpec, Hoisted
from ops.cells.layouts import Layouts
from ops.cells.lowering import Kind
from ops.cells.partition import Partition, Parts
from ops.cells.routine import Routine
from ops.cells.scan_codegen import ScanKernel, ScanWriter
from ops.cells.sizes import Axis
from ops.cells.terms import Space, Terms
from ops.runtime.cpu import LANES

SLICE_FLOATS = 1024  # with its gradient and a step of history, so much state fits the first-level cache
HISTORY_FLOATS = 48 * 1024  # and so much history the second-level cache
SHORTEST_CHUNK, LONGEST_CHUNK = 12, 32
STORED = 2  # cycles for each number that goes to memory and back, with its gradient
UNCACHED = 1.3  # how much slower a slice is that is too large


@dataclass(frozen=True)
class Scan:
    parts: Parts
    forward: ScanKernel
    backward: ScanKernel
    lane: str
    slice: Axis | None  # with the width of one slice
    slices: int
    state_floats: int  # of one slice, in the kernels' own layout
    mask_widths: dict[int, int]

    @property
    def hoisted(self) -> Hoisted:
        return self.parts.hoisted

    @property
    def chunk(self) -> int:
        """The number of steps between the states that the forward pass stores for the backward pass."""
        return min(max(HISTORY_FLOATS // self.backward.floats["history"], SHORTEST_CHUNK), LONGEST_CHUNK)

    @property
    def cycles(self) -> float:
        """A rough count of the cycles that one row takes in training."""
        stored = [*self.parts.scanned.values(), *(term.space for term in self.hoisted.results.values())]
        loops = self.forward.source.cycles + self.backward.source.cycles
        return loops * (UNCACHED if self.state_floats > 2 * SLICE_FLOATS else 1) + STORED * sum(s.width for s in stored)

    def routines(self) -> dict[str, Routine]:
        slices = f"{self.slices} slice(s) of {self.slice.width} along {self.slice.name}" if self.slice else "one slice"
        step = f"each step of a scan: {slices}, {self.lane} in the lanes, a state kept every {self.chunk} steps"
        parts = self.parts
        return {
            "before the loop": parts.hoisted.routine,
            "each slice": parts.fixed,
            step: parts.step,
            "after the loop": parts.after,
        }


@functools.cache
def compile_scan(spec: CellSpec) -> Scan | None:
    """Return the fastest scan, or None if the states are vectors or a multiply lies between two steps."""
    states = {name: spec.space("input", name) for name in spec.cell.carried}
    if spec.cell.links != ("prev",) or spec.cell.attends or all(len(space.axes) < 2 for space in states.values()):
        return None
    terms = Terms()
    lowering = spec.lowering(terms, Kind())
    lowering.split_norms = True
    results = spec.lower(lowering, "input")
    axes = max(states.values(), key=lambda space: space.width).axes
    scans = []
    for sliced in (*axes, None):
        for lane in axes:
            partition = Partition(terms, spec, results, lane.name, sliced.name if sliced else None)
            if partition.possible:
                scans.append(_scan(spec, partition.parts(), states, lane, sliced, lowering.mask_widths))
    return min(scans, key=lambda scan: scan.cycles, default=None)


def _scan(
    spec: CellSpec, parts: Parts, states: dict[str, Space], lane: Axis, sliced: Axis | None, mask_widths: dict[int, int]
) -> Scan:
    piece = None
    extents = dict(spec.sizes)
    slices = 1
    if sliced:
        floats = sum(space.width for space in states.values())
        piece = Axis(sliced.name, _slice_width(sliced.width, floats // sliced.width, LANES if sliced == lane else 1))
        extents[piece.name] = piece.width
        slices = sliced.width // piece.width
    priority = sorted(extents, key=lambda name: (name == lane.name, extents[name]))[::-1]
    layouts = Layouts(priority, extents, piece.name if piece else None)
    forward, backward = (ScanWriter(parts, states, layouts, slices) for _ in range(2))
    return Scan(
        parts, forward.forward(), backward.backward(), lane.name, piece, slices, forward.state_floats, mask_widths
    )


def _slice_width(width: int, floats_each: int, multiple_of: int) -> int:
    """Return the widest slice that divides the axis and fits the cache."""
    widths = [each for each in range(multiple_of, min(width, 1 << 12) + 1, multiple_of) if width % each == 0] or [width]
    return max([widths[0], *(each for each in widths if each * floats_each <= 1.25 * SLICE_FLOATS)])
