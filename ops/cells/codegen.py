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


def generate(name: str, stage: Fused, routine: Routine) -> tuple[KernelSource, int]:
    """With the floats of scratch that it needs for each thread."""
    out = KernelWriter()

    def row_of(place: Place) -> str:
        if place.link:
            return f"{place.link}_row"
        if place.buffer in routine.buffers and routine.buffers[place.buffer].scratch:
            return "row + work.shift"
        return FIXED_ROWS.get(place.buffer.role, "row")

    def locate(place: Place, axes: Sequence[Axis]) -> Access:
        return layouts.flat(out.argument(place), row_of(place), axes)

    # With the last axis in the lanes, values are read and written as users see them.
    axes = sorted(stage.space.axes, key=lambda axis: axis.width > 1)[::-1]
    layouts = Layouts([axis.name for axis in axes], dict(axes))
    with out.under("for row in share(work):"):
        for link in dict.fromkeys(place.link for place in [*stage.reads, *(write.place for write in stage.writes)]):
            if link:
                out.line(f"{link}_row = {out.argument(f'{link}s')}[row]")
        if not stage.flat:
            Loops(out, layouts).stage(stage, locate, lambda place: out.argument(place.buffer))
            return out.finish(name), layouts.used.get("scratch", 0)
        # The width is an argument, so that changing a size compiles nothing.
        with out.under(f"for column in range(0, {out.argument('width')}, LANES):", padded(stage.space.width) // LANES):
            names: dict[Term, str] = {}
            for term in ancestry([write.term for write in stage.writes], stage.loads):
                if place := place_of(term, stage.loads):
                    code, cycles = f"load({out.argument(place)}, {row_of(place)}, column)", 1 + (term in stage.loads)
                else:
                    code, cycles = computed(term, [names[argument] for argument in term.arguments])
                names[term] = out.fresh("t")
                out.line(f"{names[term]} = {code}", max(cycles, 1))
            # Writes come last, as one may overwrite a value that was loaded above.
            for term, place, mode in stage.writes:
                arguments = f"{out.argument(place)}, {row_of(place)}, column, keep({names[term]}, width - column, 0.0)"
                flag = f", {out.argument(place.buffer)}" if mode == "put" else ""
                out.line(f"{WRITERS[mode]}({arguments}{flag})", 3)
    return out.finish(name), 0
