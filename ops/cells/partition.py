"""Splits a cell's terms for a scan: into work before the loop over time, inside that loop, and after it."""

from collections.abc import Mapping
from dataclasses import dataclass

from ops.cells.compile import CellSpec, Hoisted
from ops.cells.expression import OVER_AXIS
from ops.cells.functions import FUNCTIONS
from ops.cells.routine import Routine, Write
from ops.cells.stages import Stager
from ops.cells.storage import reuse_buffers
from ops.cells.terms import Name, Place, Space, Term, Terms, ancestry, singular


@dataclass(frozen=True)
class Parts:
    """The routines that a scan consists of."""

    hoisted: Hoisted  # on all rows, before the loop
    fixed: Routine  # what depends on vectors alone: once for each slice of a sequence
    step: Routine
    after: Routine  # on all rows, after the loop
    scanned: dict[Name, Space]  # what `step` hands to `after`
    singular: bool  # whether what runs on rows of padding may not be finite there


class Partition:
    """Assigns terms to the parts of a scan, for one choice of the SIMD axis and of the axis that is sliced, if any."""

    def __init__(
        self, terms: Terms, spec: CellSpec, results: Mapping[str, Term], lane: str, sliced: str | None
    ) -> None:
        self.terms = terms
        self.spec = spec
        self.results = results
        self.lane = lane
        self.sliced = sliced
        self._looped: set[Term] = set()  # depends on the state
        self._varying: set[Term] = set()  # not a plain function of vectors
        self._inside: set[Term] = set()  # looped, and one slice is enough to compute it
        for term in ancestry(results.values()):
            looped = self._looped.intersection(term.arguments)
            if looped or (term.op == "read" and term.detail.buffer.role == "prev"):
                self._looped.add(term)
                loops = term.op in (*FUNCTIONS, *OVER_AXIS, "widen", "read")
                if loops and looped <= self._inside and self._has(term, sliced):
                    self._inside.add(term)
            if term.op not in (*FUNCTIONS, "number", "vector", "constant", "widen") or self._varying.intersection(
                term.arguments
            ):
                self._varying.add(term)
        self._names: dict[str, dict[Term, Name]] = {"hoisted": {}, "fixed": {}, "scanned": {}}
        self._copies: dict[tuple[Term, bool], Term] = {}

    @property
    def possible(self) -> bool:
        """Whether a scan is valid: no multiply lies between consecutive states, and no slice reads another."""
        states = [self.results[name] for name in self.spec.cell.carried]
        return all(
            self._has(term, self.sliced) and (term in self._inside or term not in self._looped) for term in states
        )

    def parts(self) -> Parts:
        terms = self.terms
        spec = self.spec
        in_step = [(self.results[name], Name("slots", name)) for name in spec.cell.carried]
        late: list[tuple[Term, Name]] = []
        for index, name in enumerate(spec.outputs):
            (in_step if self.results[name] in self._inside else late).append(
                (self.results[name], Name("output", index))
            )
        last = [Write(self._copy(term, after=True), Place(name)) for term, name in late]
        scanned = self._names["scanned"]
        writes = [Write(self._copy(term, after=False), Place(name)) for term, name in [*in_step, *scanned.items()]]
        states = [terms.read(Place(Name("prev", name)), spec.space("input", name)) for name in spec.cell.carried]
        step = Stager(terms).build(writes, [*(Write(t, t.detail.d) for t in states), *self._gradients(writes)])
        hoisted = {name: term for term, name in self._names["hoisted"].items()}
        return Parts(
            Hoisted.of(terms, spec, hoisted),
            Stager(terms).build([Write(term, Place(name)) for term, name in self._names["fixed"].items()], []),
            step,
            reuse_buffers(Stager(terms).build(last, self._gradients(last))),
            {name: term.space for term, name in scanned.items()},
            singular([*hoisted.values(), *(write.term for write in last)]),
        )

    def _gradients(self, writes: list[Write]) -> list[Write]:
        """Return the writes of the gradients of the other parts' results."""
        reads = [term for term in ancestry(write.term for write in writes) if term.op == "read"]
        return [Write(term, term.detail.d, "put") for term in reads if term.detail.buffer.role in self._names]

    @staticmethod
    def _has(term: Term, axis: str | None) -> bool:
        return axis is None or axis in dict(term.space.axes)

    def _copy(self, term: Term, after: bool) -> Term:
        """Return the term, with a read in place of each of its ancestors that another part computes."""
        if (term, after) not in self._copies:
            if role := self._computed_by(term, after):
                names = self._names[role]
                copy = self.terms.read(Place(names.setdefault(term, Name(role, len(names)))), term.space)
            else:
                arguments = tuple(self._copy(argument, after) for argument in term.arguments)
                copy = self.terms.make(term.op, arguments, term.space, term.detail)
            self._copies[term, after] = copy
        return self._copies[term, after]

    def _computed_by(self, term: Term, after: bool) -> str | None:
        if term.op in ("number", "widen") or (term.op == "read" and term.detail.buffer.role == "mask"):
            return None
        if term in self._looped:
            return "scanned" if after and term in self._inside else None
        if term not in self._varying:
            return None if after else "fixed"
        # What fills the lanes and is not repeated for each slice is cheaper to compute than to store.
        return (
            None if term.op in FUNCTIONS and self._has(term, self.lane) and self._has(term, self.sliced) else "hoisted"
        )
