"""The scan back end, for large states: one call takes each sequence through all its steps. See `scan_codegen`."""

from collections.abc import Mapping

from ops.base.arrays import Array
from ops.cells.emit import BoundRoutine
from ops.cells.engine import CellRun, LayerDirection, real_rows
from ops.cells.scan import Scan
from ops.cells.scan_codegen import SPARE_ROWS, ScanKernel
from ops.cells.terms import Name
from ops.runtime.dispatch import GRAIN
from ops.runtime.lanes import Work, add_to, columns, load, share, splat, store
from ops.runtime.program import span

BALANCED = 8  # runs for each thread, from which the odd one out matters little


class ScanRun(CellRun):
    """`first` has the row of `slots` in which each run starts, or -1 if it is empty."""

    def __init__(self, job: LayerDirection, scan: Scan, reverse: bool) -> None:
        job = job.with_real_padding(scan.hoisted) if scan.parts.singular else job
        plan = job.plan
        level = job.level
        runs = job.level.runs.capacity
        super().__init__(job, [scan.hoisted], scan.mask_widths, finals=runs)
        self._scan = scan
        self.first = plan.integers(runs)
        self._items = span()
        # With few runs, threads also share the slices of each.
        even = runs % plan.threads == 0 or runs >= BALANCED * plan.threads
        self._shares = 1 if even else min(scan.slices, plan.threads)
        plan.call(number_items, span(1), self._items, self.first, level.runs.span, level.lengths, self._shares, cost=0)
        self.shared |= {name: plan.matrix(level.rows.capacity, each.width) for name, each in scan.parts.scanned.items()}
        self._loop = BoundRoutine(plan, scan.parts.fixed, job.weights, {})
        self._after = BoundRoutine(plan, scan.parts.after, job.weights, {"input": level.rows})
        kept = level.rows.capacity // scan.chunk + runs + 1 if plan.requires_grad else 1
        self._named: dict[str, Array | int] = {
            "starts": level.starts,
            "lengths": level.lengths,
            "way": -1 if reverse else 1,
            "chunk": scan.chunk,
            "shares": self._shares,
            "capacity": level.rows.capacity if self._shares > 1 else 0,
            "finals": self.finals,
            "keeps": plan.requires_grad,
            "kept": plan.matrix(kept, scan.slices * scan.state_floats),
        }

    def add_loop(self) -> None:
        plan = self.plan
        level = self.level
        self._loop.buffers |= self.shared | {Name("slots", state): slots for state, slots in self.slots.items()}
        self._add_kernel(self._scan.forward)
        if self._scan.parts.scanned:
            origins = real_rows(plan, level)
            for name in self._scan.parts.scanned:
                plan.call(fill_padding, level.padding_span, self.shared[name], level.padding, origins)
        self._after.buffers |= self.shared
        self._after.add_by_row(self._after.forward())

    def backward(self, gradients: dict[Name, Array], d_slots: Mapping[str, Array]) -> None:
        plan = self.plan
        scan = self._scan
        rows = self.level.rows
        scanned = {name.d: plan.matrix(rows.capacity, space.width) for name, space in scan.parts.scanned.items()}
        self._after.buffers |= gradients | scanned
        self._after.adds = dict.fromkeys(gradients, True) | dict.fromkeys(scanned, False)
        self._after.add_by_row(self._after.backward())
        self._after.add_weight_gradients()
        apart = {
            name.d: plan.matrix(self._shares * rows.capacity, term.space.width)
            for name, term in scan.hoisted.results.items()
            if self._shares > 1 and scan.slice and scan.slice.name not in dict(term.space.axes)
        }
        self._loop.buffers |= gradients | scanned | apart
        self._loop.buffers |= {Name("slots", state).d: slots for state, slots in d_slots.items()}
        self._loop.bind_sums()
        self._add_kernel(scan.backward)
        self._loop.add_weight_gradients()
        for name, shares in apart.items():
            plan.call(add_shares, rows, gradients[name], shares)

    def _add_kernel(self, kernel: ScanKernel) -> None:
        plan = self.plan
        rows = {"scratch": 1, "history": self._scan.chunk + SPARE_ROWS}
        own = {name: plan.matrix(plan.threads * rows[name], floats) for name, floats in kernel.floats.items()}
        steps = self.level.rows.capacity // self.level.runs.capacity
        plan.add(
            self._loop.call(
                kernel.source,
                self._items,
                min(GRAIN, kernel.source.cycles * steps // self._shares),
                **self._named,
                **own,
            )
        )


def number_items(work: Work, items: Array, first: Array, runs: Array, lengths: Array, shares: int) -> None:
    """items, runs: spans; first, lengths[runs]."""
    items[1] = runs[1] * shares
    for run in range(runs[1]):
        first[run] = run if lengths[run] else -1


def fill_padding(work: Work, values: Array, padding: Array, origins: Array) -> None:
    """values[rows, width]; padding: a list of rows; origins[rows]: the real row that each takes, or -1."""
    for index in share(work):
        origin = origins[padding[index]]
        for column in columns(values):
            store(values, padding[index], column, load(values, origin, column) if origin >= 0 else splat(0.0))


def add_shares(work: Work, out: Array, shares: Array) -> None:
    """out[rows, width] += each block of shares[blocks * rows, width], which is cleared."""
    for row in share(work):
        for origin in range(row, len(shares), len(out)):
            for column in columns(out):
                add_to(out, row, column, load(shares, origin, column))
                store(shares, origin, column, splat(0.0))
