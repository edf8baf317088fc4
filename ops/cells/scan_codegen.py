"""The two kernels of a scan. Each takes one slice of one sequence's state through all its steps, in cache.

The forward kernel keeps the state at the start of each chunk of steps. The backward kernel takes the chunks last to
first: it computes a chunk's steps again into `history`, and then goes back through them.

An item of work is one share of one run's slices. In `slots` and `d_slots`, run r starts in row r and ends in row
`finals` + r.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ops.cells.layouts import Access, Layouts
from ops.cells.nests import Loops
from ops.cells.partition import Parts
from ops.cells.routine import Fused, Routine, Stage
from ops.cells.sizes import Axis
from ops.cells.source import FIXED_ROWS, KernelSource, KernelWriter
from ops.cells.terms import Name, Place, Space, ancestry

AHEAD = 3  # steps by which rows are fetched early: a slice's are too far apart for the processor to foresee
LINE = 16  # floats in a line of cache
SPARE_ROWS = 3  # of a thread's history, beside one for each step of a chunk: the last state, and two of gradients


@dataclass(frozen=True)
class ScanKernel:
    source: KernelSource
    floats: dict[str, int]  # in a row of `scratch` and of `history`


class ScanWriter:
    """Writes one of the two kernels."""

    def __init__(self, parts: Parts, states: dict[str, Space], layouts: Layouts, slices: int) -> None:
        self.parts = parts
        self.states = states
        self.slices = slices
        self.out = KernelWriter()
        self.layouts = replace(layouts, used={})
        self.loops = Loops(self.out, self.layouts)
        history = self.out.argument("history")
        self._state = {name: self.layouts.allocate(history, "now", space.axes) for name, space in states.items()}
        self.state_floats = self.layouts.used[history]
        self._own: dict[tuple[int, Place], Access] = {}
        self._remembered: set[Name] = set()  # the buffers that have a row of history for each step
        self._rows_used: dict[str, Access] = {}
        self._step_cycles = 0

    def forward(self) -> ScanKernel:
        out = self.out
        step = self.parts.step
        results = {write.place.buffer for stage in _fused(step.forward) for write in stage.writes} - set(step.buffers)
        with self._each_slice():
            out.line("now, later = top, top + 1")
            for name, state in self._state.items():
                self.loops.copy(state, self._slots(Name("slots", name), "run"))
            with out.under("for step in range(length):"):
                with out.under(f"if {out.argument('keeps')} and step % chunk == 0:"):
                    self._copy_state("store({kept}, load({history}))", "step // chunk")
                self._step(_only_for(results, step.forward), "step", AHEAD)
                out.line("now, later = later, now")
            for name, state in self._state.items():
                self.loops.copy(self._slots(Name("slots", name), f"{out.argument('finals')} + run"), state)
        return self._finish("scan_forward")

    def backward(self) -> ScanKernel:
        out = self.out
        step = self.parts.step
        fixed = self.parts.fixed
        written = {write.place.buffer for stage in _fused(step.forward) for write in stage.writes}
        self._remembered = (
            {place.buffer for stage in step.backward for place in stage.reads} & written & set(step.buffers)
        )
        again = _only_for(self._remembered | {Name("slots", name) for name in self.states}, step.forward)
        with self._each_slice():
            out.line("d_now, d_later = top + chunk + 1, top + chunk + 2")
            for state in self._state.values():
                self.loops.fill(state.on_row("d_later"))
            for stage in _fused(fixed.forward):
                for place in (write.place for write in stage.writes if write.place.buffer.role == "fixed"):
                    self.loops.fill(self._locate(fixed, place.d, stage.space.axes))
            with out.under("for index in range((length - 1) // chunk, -1, -1):"):
                out.line("begin, now = index * chunk, top")
                out.line("count = min(chunk, length - begin)")
                self._copy_state("store({history}, load({kept}))", "index")
                with out.under("for step in range(count):"):
                    out.line("now, later = top + step, top + step + 1")
                    self._step(again, "begin + step", AHEAD)
                with out.under("for step in range(count - 1, -1, -1):"):
                    out.line("now, later = top + step, top + step + 1")
                    self._step(step.backward, "begin + step", -AHEAD)
                    out.line("d_now, d_later = d_later, d_now")
            for name, state in self._state.items():
                self.loops.copy(self._slots(Name("slots", name, True), "run"), state.on_row("d_later"))
            self._stages(fixed, fixed.backward)
        return self._finish("scan_backward")

    @contextmanager
    def _each_slice(self) -> Iterator[None]:
        out = self.out
        sliced = self.layouts.sliced
        starts, lengths, way, chunk, shares = map(out.argument, ("starts", "lengths", "way", "chunk", "shares"))
        out.line(f"top = work.slot * ({chunk} + {SPARE_ROWS})")
        with out.under("for item in share(work):"):
            out.line(f"run, mine = item // {shares}, item % {shares}")
            out.line(f"length, first_kept = {lengths}[run], {starts}[run] // {chunk} + run")
            out.line(f"first_row = {starts}[run] + (0 if {way} > 0 else length - 1)")
            pieces = f"mine * {self.slices} // {shares}, (mine + 1) * {self.slices} // {shares} if length else 0"
            with out.under(f"for piece in range({pieces}):", self.slices):
                out.line(f"first = piece * {self.layouts.extents[sliced] if sliced else 0}")
                self._stages(self.parts.fixed, self.parts.fixed.forward)
                yield

    def _copy_state(self, line: str, index: str) -> None:
        kept = f"{self.out.argument('kept')}, first_kept + {index}, piece * {self.state_floats} + column"
        with self.out.under(f"for column in range(0, {self.state_floats}, LANES):"):
            self.out.line(line.format(kept=kept, history="history, now, column"))

    def _step(self, stages: Sequence[Stage], step: str, ahead: int) -> None:
        out = self.out
        cycles = self.out.cycles
        out.line(f"row = first_row + way * ({step})")
        self._rows_used = {}
        self._stages(self.parts.step, stages)
        for access in self._rows_used.values():
            reach = 1 + sum((self.layouts.extents[axis] - 1) * stride for axis, stride in access.strides.items())
            if reach <= 16 * LINE:
                with out.under(f"for column in range(0, {reach}, {LINE}):"):
                    out.line(f"prefetch({access.matrix}, {access.row} + way * {ahead}, {access.start} + column)")
        self._step_cycles += out.cycles - cycles

    def _stages(self, routine: Routine, stages: Sequence[Stage]) -> None:
        for stage in _fused(stages):
            self.loops.stage(stage, lambda place, axes: self._locate(routine, place, axes), lambda place: "True")

    def _locate(self, routine: Routine, place: Place, axes: Sequence[Axis]) -> Access:
        name = place.buffer
        role = place.buffer.role
        if role in ("prev", "slots"):
            return self._state[str(name.key)].on_row("d_" * name.gradient + ("now" if role == "prev" else "later"))
        if role in ("own", "fixed"):
            key = (id(routine) if role == "own" else 0, place.plain)
            if key not in self._own:
                remembered = routine is self.parts.step and name in self._remembered
                self._own[key] = (
                    self.layouts.allocate("history", "now", axes) if remembered else self.loops.scratch(axes)
                )
            return self._own[key]
        row = FIXED_ROWS.get(role, "row")
        if role == "hoisted" and name.gradient and self.layouts.sliced not in dict(axes):
            row = f"row + mine * {self.out.argument('capacity')}"  # every slice adds to it, so each share has its own
        access = self.layouts.flat(self.out.argument(place), row, axes)
        self._rows_used[access.matrix] = access
        return access

    def _slots(self, name: Name, row: str) -> Access:
        return self.layouts.flat(self.out.argument(Place(name)), row, self.states[str(name.key)].axes)

    def _finish(self, name: str) -> ScanKernel:
        return ScanKernel(self.out.finish(name, self._step_cycles), self.layouts.used)


def _fused(stages: Sequence[Stage]) -> list[Fused]:
    """Return the stages as fused loops, which are the only kind that a scan holds."""
    return [stage for stage in stages if isinstance(stage, Fused)]


def _only_for(results: set[Name], stages: Sequence[Stage]) -> list[Fused]:
    """Return the stages without the writes that these results don't need."""
    needed = set(results)
    kept = []
    for stage in reversed(_fused(stages)):
        if writes := [write for write in stage.writes if write.place.buffer in needed]:
            terms = ancestry([write.term for write in writes], stage.loads)
            kept.append(Fused(stage.space, writes, {term: stage.loads[term] for term in terms if term in stage.loads}))
            needed |= {place.buffer for place in kept[-1].reads if place.buffer.role == "own"}
    return kept[::-1]
