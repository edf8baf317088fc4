"""Writes the nested loops of a fused stage whose values have different axes. Widths are constants, so loops unroll.

The outermost loops go over any remaining axes, the next over blocks of vectors along the SIMD axis, and the innermost
over the longest other axis. Values that the innermost loop doesn't change, and its accumulators, stay in registers.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from ops.cells.layouts import Access, Layouts
from ops.cells.routine import Fused, Write
from ops.cells.sizes import Axis, flat_width
from ops.cells.source import KernelWriter, computed, place_of
from ops.cells.terms import Place, Term, ancestry
from ops.runtime.buffers import padded
from ops.runtime.cpu import LANES, TILE_VECTORS

REGISTERS = 8 * TILE_VECTORS
MOST_UNROLLED_CYCLES = 100
ACROSS_LANES = 6  # cycles to reduce a vector to a number
Locate = Callable[[Place, Sequence[Axis]], Access]


class Reducer(NamedTuple):
    identity: str
    pair: str
    across_lanes: str


REDUCERS = {
    "reduce": Reducer("0.0", "({} + {})", "total"),
    "reduce_max": Reducer("-INFINITY", "if_less({0}, {1}, {1}, {0})", "largest"),
}


@dataclass
class Loops:
    """Writes loops over the axes of values."""

    out: KernelWriter
    layouts: Layouts

    def scratch(self, axes: Sequence[Axis], spare_lanes: bool = False) -> Access:
        return self.layouts.allocate(self.out.argument("scratch"), "work.slot", axes, spare_lanes)

    @contextmanager
    def over(self, axes: Sequence[str], lane: str | None = None, vectors: int = 1) -> Iterator[dict[str, str]]:
        """Write nested loops, and yield the index along each axis. `lane` advances by `vectors` vectors."""
        indexes = {}
        with ExitStack() as loops:
            for axis in axes:
                extent = self.layouts.extents[axis]
                step = vectors * LANES if axis == lane else 1
                indexes[axis] = self.out.fresh("i") if extent > step else "0"
                if extent > step:
                    header = f"for {indexes[axis]} in range(0, {extent}, {step}):"
                    loops.enter_context(self.out.under(header, -(-extent // step)))
            yield indexes

    def copy(self, target: Access, source: Access, adds: str = "False") -> None:
        """Write a copy between any two layouts, number by number."""
        with self.over(list((source if target.own else target).strides)) as indexes:
            value = f"element({source.at(indexes)})"
            if adds != "False":
                value = f"{value} + element({target.at(indexes)}) if {adds} else {value}"
            self.out.line(f"set_element({target.at(indexes)}, {value})", 2)

    def fill(self, target: Access, value: str = "0.0") -> None:
        lane = next((axis for axis, stride in target.strides.items() if stride == 1), None)
        with self.over(list(target.strides)[::-1], lane) as indexes:
            self.out.line(f"store({target.at(indexes)}, splat({value}))", 1)

    def stage(self, stage: Fused, locate: Locate, adds: Callable[[Place], str]) -> None:
        """`adds` gives the flag of a `put`."""
        _Nest(self, stage, locate, adds).write()


class _Nest:
    def __init__(self, loops: Loops, stage: Fused, locate: Locate, adds: Callable[[Place], str]) -> None:
        self.loops = loops
        self.out = loops.out
        self.stage = stage
        self.locate = locate
        self.adds = adds
        self.extents = loops.layouts.extents
        self.lane = loops.layouts.lane(stage.space.axes)
        others = sorted(
            (axis.name for axis in stage.space.axes if axis.name != self.lane), key=self.extents.__getitem__
        )
        self.outer = others[:-1]
        self.inner = others[-1:]
        self.width = self.extents[self.lane] if self.lane else 1
        self.terms = ancestry([write.term for write in stage.writes], stage.loads)
        self.sources = {term: self._source(place) for term in self.terms if (place := place_of(term, stage.loads))}
        self.varies: dict[Term, set[str]] = {}  # along which axes
        for term in self.terms:
            own = [self.sources[term].strides] if term in self.sources else [self.varies[a] for a in term.arguments]
            self.varies[term] = set().union(*own)
        self.unrolled = range(self._vectors_at_once())
        self.names: dict[Term, list[str]] = {}  # one for each vector of a block

    def write(self) -> None:
        loops = self.loops
        lanes = [self.lane] if self.lane else []
        places = {write: self.locate(write.place, self._axes(write.place)) for write in self.stage.writes}
        targets = {write: self._by_vectors(write.place, access) for write, access in places.items()}
        reductions = [write for write in self.stage.writes if write.mode in REDUCERS]
        partials = {write: self._partials(write) for write in reductions if not self._in_one_go(write)}
        in_registers = [write for write in reductions if not set(self.inner) & set(targets[write].strides)]
        with loops.over([*self.outer, *lanes], self.lane, len(self.unrolled)) as indexes:
            self._compute([term for term in self.terms if not self.varies[term] & set(self.inner)], indexes)
            sums = {write: [self.out.fresh("sum") for _ in self.unrolled] for write in in_registers}
            for write, names in sums.items():
                self.out.line(f"{' = '.join(names)} = splat({REDUCERS[write.mode].identity})")
            with loops.over(self.inner) as innermost:
                here = indexes | innermost
                self._compute([term for term in self.terms if term not in self.names], here)
                # Writes come last, as one may overwrite a value that was loaded above.
                for write, target in targets.items():
                    if write in sums:
                        for name, value in zip(sums[write], self.names[write.term], strict=True):
                            self.out.line(f"{name} = {REDUCERS[write.mode].pair.format(name, value)}", 1)
                    elif write in reductions:
                        self._reduce(write, self.names[write.term], target, partials.get(write), here)
                    else:
                        adds = self._adds(write) if target is places[write] else "False"
                        self._store(target, self.names[write.term], here, adds)
            for write, names in sums.items():
                self._reduce(write, names, targets[write], partials.get(write), indexes)
        for write, sofar in partials.items():
            self._finish(write, sofar, targets[write])
        for write, target in targets.items():
            if target is not places[write]:
                self._export(write, target, places[write])

    def _axes(self, place: Place) -> Sequence[Axis]:
        return self.stage.space.axes if place.narrow is None else place.narrow

    def _by_vectors(self, place: Place, access: Access) -> Access:
        """Return the access itself, or scratch in its stead if this nest's vectors don't suit it."""
        return access if access.by_vectors or self.lane not in access.strides else self.loops.scratch(self._axes(place))

    def _source(self, place: Place) -> Access:
        access = self.locate(place, self._axes(place))
        if self.width == 1:  # read as a number
            return access
        if (source := self._by_vectors(place, access)) is not access:
            self.loops.copy(source, access)
        return source

    def _vectors_at_once(self) -> int:
        """Return how many vectors to unroll: as many as fit the registers, so that their sums overlap."""
        held = sum(self.lane in self.varies[term] and not self.varies[term] & set(self.inner) for term in self.sources)
        held += sum(
            write.mode in REDUCERS and self.lane in dict(self._axes(write.place)) for write in self.stage.writes
        )
        cycles = sum(1 if term in self.sources else computed(term, "abc")[1] for term in self.terms)
        fits = [n for n in (2, 3, 4) if n * held <= REGISTERS - 4 and n * cycles <= MOST_UNROLLED_CYCLES]
        return max([1, *(n for n in fits if self.inner and padded(self.width) // LANES % n == 0)])

    def _block(self, indexes: Mapping[str, str]) -> list[Mapping[str, str]]:
        """Return the indexes of each vector of a block."""
        lane = self.lane or ""
        return [{**indexes, lane: f"{indexes[lane]} + {n * LANES}"} if n else indexes for n in self.unrolled]

    def _compute(self, terms: Sequence[Term], indexes: Mapping[str, str]) -> None:
        for term in terms:
            apart = self.lane in self.varies[term] and self.width > 1
            names = []
            for n, at in enumerate(self._block(indexes)[: None if apart else 1]):
                if source := self.sources.get(term):
                    code = f"load({source.at(at)})" if apart else f"splat(element({source.at(at)}))"
                    cycles = 1
                else:
                    code, cycles = computed(term, [self.names[argument][n] for argument in term.arguments])
                names.append(self.out.fresh("t"))
                self.out.line(f"{names[-1]} = {code}", cycles)
            self.names[term] = names if apart else names * len(self.unrolled)

    def _masked(self, value: str, indexes: Mapping[str, str], fill: str = "0.0") -> str:
        if self.width % LANES == 0:
            return value
        return f"keep({value}, {self.width} - ({indexes.get(self.lane or '', '0')}), {fill})"

    def _adds(self, write: Write) -> str:
        return self.adds(write.place) if write.mode == "put" else str(write.mode == "add")

    def _store(self, target: Access, values: Sequence[str], indexes: Mapping[str, str], adds: str = "False") -> None:
        for value, at in zip(values, self._block(indexes), strict=True):
            arguments = f"{target.at(at)}, {value if target.own else self._masked(value, at)}"
            known = {"False": f"store({arguments})", "True": f"add_to({arguments})"}
            self.out.line(known.get(adds, f"put({arguments}, {adds})"), 1)

    def _in_one_go(self, write: Write) -> bool:
        """Return whether each number of a reduction is complete at the end of the innermost loop."""
        kept = dict(self._axes(write.place))
        one_block = self.lane in kept or self.width <= len(self.unrolled) * LANES
        return one_block and all(axis in kept or self.extents[axis] == 1 for axis in self.outer)

    def _partials(self, write: Write) -> Access:
        axes = self._axes(write.place)
        partials = self.loops.scratch(axes, spare_lanes=self.lane not in dict(axes))
        self.loops.fill(partials, REDUCERS[write.mode].identity)
        return partials

    def _reduce(
        self, write: Write, values: Sequence[str], target: Access, partials: Access | None, indexes: Mapping[str, str]
    ) -> None:
        reducer = REDUCERS[write.mode]
        block = self._block(indexes)
        if self.lane not in target.strides:
            parts = [self._masked(value, at, reducer.identity) for value, at in zip(values, block, strict=True)]
            while len(parts) > 1:
                parts = [reducer.pair.format(*parts[:2]), *parts[2:]]
            values = parts
        if partials:
            for value, at in zip(values, block, strict=False):
                self.out.line(f"store({partials.at(at)}, {reducer.pair.format(f'load({partials.at(at)})', value)})", 2)
        elif self.lane in target.strides:
            self._store(target, values, indexes)
        else:
            self.out.line(f"set_element({target.at(indexes)}, {reducer.across_lanes}({values[0]}))", ACROSS_LANES)

    def _finish(self, write: Write, partials: Access, target: Access) -> None:
        with self.loops.over(list(partials.strides)[::-1], self.lane) as indexes:
            value = f"load({partials.at(indexes)})"
            if self.lane in target.strides:
                self.out.line(f"store({target.at(indexes)}, {self._masked(value, indexes)})", 1)
            else:
                number = f"{REDUCERS[write.mode].across_lanes}({value})"
                self.out.line(f"set_element({target.at(indexes)}, {number})", ACROSS_LANES)

    def _export(self, write: Write, staged: Access, target: Access) -> None:
        width = flat_width(self._axes(write.place))
        adds = self._adds(write)
        if width % LANES and self.loops.layouts.sliced is None and adds != "True":
            with self.out.under(f"if not {adds}:"):  # the spare lanes must be zero
                self.out.line(f"store({target.matrix}, {target.row}, {width // LANES * LANES}, splat(0.0))")
        self.loops.copy(target, staged, adds)
