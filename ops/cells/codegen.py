"""The source of a fused stage, as a kernel over rows."""

from collections.abc import Sequence

from ops.cells.layouts import Access, Layouts
from ops.cells.nests import Loops
from ops.cells.routine import Fused, Routine
from ops.cells.sizes import Axis
from ops.cells.source import FIXED_ROWS, KernelSource, KernelWriter, computed, place_of
from ops.cells.terms import Place, Term, ancestry
from ops.runtime.buffers import padded
from ops.runtime.cpu import LANES

WRITERS = {"set": "store", "put": "put", "add": "add_to"}


BLOCK_FLOATS = 2048  # of one value, in the rows that go through several stages together


def generate(name: str, stages: Sequence[Fused], routine: Routine) -> tuple[KernelSource, int, dict[str, int]]:
    """Return one kernel for stages on the same rows, its floats of scratch for each thread, and its widths by name.

    Several stages take a block of rows at a time: it stays in the cache, and one row's sums overlap with the next's.
    """
    kernel = _RowKernel(routine)
    out = kernel.out
    if len(stages) == 1:
        kernel.add(stages[0], "share(work)")
    else:
        widest = max(padded(stage.space.width) for stage in stages)
        kernel.widths["block"] = max(1, BLOCK_FLOATS // widest)
        out.line("mine = share(work)")
        with out.under(f"for top in range(mine.start, mine.stop, {out.argument('block')}):"):
            for stage in stages:
                kernel.add(stage, "range(top, min(top + block, mine.stop))")
    return out.finish(name), kernel.scratch_floats, kernel.widths


class _RowKernel:
    def __init__(self, routine: Routine) -> None:
        self.routine = routine
        self.out = KernelWriter()
        self.scratch_floats = 0
        self.widths: dict[str, int] = {}

    def add(self, stage: Fused, rows: str) -> None:
        out = self.out
        with out.under(f"for row in {rows}:"):
            places = [*stage.reads, *(write.place for write in stage.writes)]
            for link in dict.fromkeys(place.link for place in places if place.link):
                out.line(f"{link}_row = {out.argument(f'{link}s')}[row]")
            if stage.flat:
                self._flat(stage)
            else:
                self._nested(stage)

    def _row_of(self, place: Place) -> str:
        if place.link:
            return f"{place.link}_row"
        if place.buffer in self.routine.buffers and self.routine.buffers[place.buffer].scratch:
            return "row + work.shift"
        return FIXED_ROWS.get(place.buffer.role, "row")

    def _nested(self, stage: Fused) -> None:
        def locate(place: Place, axes: Sequence[Axis]) -> Access:
            return layouts.flat(self.out.argument(place), self._row_of(place), axes)

        # With the last axis in the lanes, values are read and written as users see them.
        axes = sorted(stage.space.axes, key=lambda axis: axis.width > 1)[::-1]
        layouts = Layouts([axis.name for axis in axes], dict(axes))
        Loops(self.out, layouts).stage(stage, locate, lambda place: self.out.argument(place.buffer))
        self.scratch_floats = max(self.scratch_floats, layouts.used.get("scratch", 0))

    def _flat(self, stage: Fused) -> None:
        """The width is an argument, so that changing a size compiles nothing."""
        out = self.out
        width = out.argument(f"width{len(self.widths) or ''}")
        self.widths[width] = stage.space.width
        with out.under(f"for column in range(0, {width}, LANES):", padded(stage.space.width) // LANES):
            names: dict[Term, str] = {}
            for term in ancestry([write.term for write in stage.writes], stage.loads):
                if place := place_of(term, stage.loads):
                    code = f"load({out.argument(place)}, {self._row_of(place)}, column)"
                    cycles = 1 + (term in stage.loads)
                else:
                    code, cycles = computed(term, [names[argument] for argument in term.arguments])
                names[term] = out.fresh("t")
                out.line(f"{names[term]} = {code}", max(cycles, 1))
            # Writes come last, as one may overwrite a value that was loaded above.
            for term, place, mode in stage.writes:
                value = f"keep({names[term]}, {width} - column, 0.0)"
                flag = f", {out.argument(place.buffer)}" if mode == "put" else ""
                out.line(f"{WRITERS[mode]}({out.argument(place)}, {self._row_of(place)}, column, {value}{flag})", 3)
