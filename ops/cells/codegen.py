"""Code generation: writes the source of a kernel that runs fused stages row by row."""

from collections.abc import Sequence

from ops.cells.layouts import Access, Layouts
from ops.cells.nests import ACROSS_LANES, REDUCERS, Loops
from ops.cells.routine import Fused, Routine
from ops.cells.sizes import Axis
from ops.cells.source import FIXED_ROWS, KernelSource, KernelWriter, computed, place_of
from ops.cells.terms import Place, Term, ancestry
from ops.runtime.buffers import padded
from ops.runtime.cpu import LANES

WRITERS = {"set": "store", "put": "put", "add": "add_to"}


BLOCK_FLOATS = 2048  # of one value, in the rows that go through several stages together


def generate(name: str, stages: Sequence[Fused], routine: Routine) -> tuple[KernelSource, int, dict[str, int]]:
    """Generate one kernel for consecutive stages that run on the same rows.

    Return the kernel's source, the floats of scratch memory that each thread needs, and its width arguments by name.
    With several stages, a block of rows goes through all of them in turn. The block stays in the cache, and one row's
    sums overlap with the next row's.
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
            layout = layouts.lanes_last if place.buffer in self.routine.transposed else layouts.flat
            return layout(self.out.argument(place), self._row_of(place), axes)

        # By default the last axis fills the lanes, so that values are read and written as users see them.
        last_first = [axis.name for axis in sorted(stage.space.axes, key=lambda axis: axis.width > 1)[::-1]]
        layouts = Layouts(self.routine.lane_priority or last_first, dict(stage.space.axes))
        Loops(self.out, layouts).stage(stage, locate, lambda place: self.out.argument(place.buffer))
        self.scratch_floats = max(self.scratch_floats, layouts.used.get("scratch", 0))

    def _flat(self, stage: Fused) -> None:
        """Write one loop over columns. Its width is an argument, so that changing a size compiles nothing."""
        out = self.out
        width = out.argument(f"width{len(self.widths) or ''}")
        self.widths[width] = stage.space.width
        terms = ancestry([write.term for write in stage.writes], stage.loads)
        places = {term: place for term in terms if (place := place_of(term, stage.loads))}
        names: dict[Term, str] = {}

        def compute(term: Term) -> None:
            if term not in places:
                code, cycles = computed(term, [names[argument] for argument in term.arguments])
            else:
                at = f"{out.argument(places[term])}, {self._row_of(places[term])}"
                code = f"splat(element({at}, 0))" if is_number(term) else f"load({at}, column)"
                cycles = 1 + (term in stage.loads)
            names[term] = out.fresh("t")
            out.line(f"{names[term]} = {code}", max(cycles, 1))

        def is_number(term: Term) -> bool:
            return places[term].narrow == () or not stage.space.axes

        for term in terms:  # those that are the same in every column
            if is_number(term) if term in places else all(argument in names for argument in term.arguments):
                compute(term)
        totals = {write: out.fresh("total") for write in stage.writes if write.mode in REDUCERS}
        for write, total in totals.items():
            out.line(f"{total} = splat({REDUCERS[write.mode].identity})")
        with out.under(f"for column in range(0, {width}, LANES):", padded(stage.space.width) // LANES):
            for term in [term for term in terms if term not in names]:
                compute(term)
            # Writes come last, as one may overwrite a value that was loaded above.
            for write in stage.writes:
                term, place, mode = write
                value = f"keep({names[term]}, {width} - column, {REDUCERS[mode].identity if write in totals else 0.0})"
                if write in totals:
                    out.line(f"{totals[write]} = {REDUCERS[mode].pair.format(totals[write], value)}", 2)
                else:
                    flag = f", {out.argument(place.buffer)}" if mode == "put" else ""
                    out.line(f"{WRITERS[mode]}({out.argument(place)}, {self._row_of(place)}, column, {value}{flag})", 3)
        for (_, place, mode), total in totals.items():
            number = f"{REDUCERS[mode].across_lanes}({total})"
            out.line(f"set_element({out.argument(place)}, {self._row_of(place)}, 0, {number})", ACROSS_LANES)
