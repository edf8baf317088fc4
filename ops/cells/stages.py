"""Staging: groups terms into barriers, such as matrix multiplies, each followed by one fused loop for each space."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from ops.cells.derivatives import MAXIMA, differentiate
from ops.cells.routine import Barrier, Buffer, Fused, Routine, Stage, Write
from ops.cells.terms import SHIFT, Name, Place, Space, Term, Terms, ancestry


class Stager:
    """Builds one routine, forward and backward, from terms. A term's home is the place where it is stored, if any.

    With `saves`, forward values that the backward pass needs may be stored for it. Otherwise the backward pass
    recomputes every value that is not stored for another reason.
    """

    def __init__(self, terms: Terms, saves: bool = True, real: Mapping[str, Term] | None = None) -> None:
        self._real = real or {}  # as `differentiate` takes it
        self.terms = terms
        self.routine = Routine()
        self._saves = saves
        self._homes = self.routine.homes
        self._ready: dict[Term, int] = {}  # the stage after which a term can be read from its home
        self._copies: dict[Term, Place] = {}  # plain, for terms whose home is not
        self._stage: dict[Term, int] = {}
        self._writes: list[Write] = []
        self._barriers: list[tuple[int, Barrier]] = []
        self._runs: dict[Name, list[Term]] = {}  # buffers whose parts hold gradients side by side
        self._final: set[Term] = set()

    def build(
        self, outputs: Sequence[Write], gradient_writes: Sequence[Write], kept: Sequence[tuple[Term, Place]] = ()
    ) -> Routine:
        """Return the routine that computes `outputs`, and whose backward pass makes the `gradient_writes`.

        `gradient_writes` says where to write the gradient of each read. The incoming gradient of an output is read from
        the gradient buffer of that output's place. `kept` lists further results, which are stored wherever suits the
        routine, each with the place of its incoming gradient.
        """
        routine = self.routine
        terms = self.terms
        places = [*((write.term, write.place.d) for write in outputs), *kept]
        seeds = [(term, terms.read(place, term.space)) for term, place in places]
        forward = ancestry(term for term, _ in seeds)
        gradients = differentiate(terms, seeds, self._real)
        shared = [term for term in forward if term.op == "read" and term.detail.link == "source"]
        gradients |= {term: terms.number(0, term.space) for term in shared if term not in gradients}
        self._place(forward, outputs)
        routine.kept = [self._plain(term) for term, _ in kept]

        writes = [
            each._replace(term=gradients.get(each.term) or terms.number(0, each.term.space)) for each in gradient_writes
        ]
        live = [term for term in forward if term in gradients]
        vectors = [term for term in live if term.op == "vector"]
        routine.vectors = list(dict.fromkeys(term.detail for term in vectors))
        writes += [Write(gradients[term], Place(Name("sums", term.detail)), "add") for term in vectors]
        products = [term for term in live if term.op == "product"]
        operands = {term: self._finite(term.arguments[0]) for term in products}
        roots = [*(write.term for write in writes), *(gradients[term] for term in [*products, *shared])]
        roots += [operand for term, operand in operands.items() if operand is not term.arguments[0]]
        backward = ancestry(roots, known=set(forward))
        if self._saves:
            self._save([term for term in backward if term in self._stage])
        uses = Counter([*roots, *(argument for term in backward for argument in term.arguments)])
        self._final = {write.term for write in writes if write.mode != "add" and uses[write.term] == 1}
        routine.forward = self._flush()

        self._ready = dict.fromkeys(self._homes, -1)
        self._stage = dict.fromkeys(forward, 0)
        for _, seed in seeds:
            if seed.detail.link is None:
                self._runs.setdefault(seed.detail.buffer, []).append(seed)
        self._place([term for term in backward if term not in self._stage], writes)
        for term in products:
            operand, gradient = self._plain(operands[term]), self._plain(gradients[term])
            routine.matrix_gradients.append((term.detail, term.space.rows, operand, gradient))
        routine.shared_gradients = {term.detail.buffer: self._plain(gradients[term]) for term in shared}
        routine.backward = self._flush()
        return routine

    def _finite(self, operand: Term) -> Term:
        """Return an operand for a matrix's gradient, with zero for any NaN in a branch or a row that doesn't count."""
        terms = self.terms
        if not terms.has_branches and not self._real:
            return operand
        is_finite = terms.apply("above", terms.number(3e38, operand.space), terms.apply("abs", operand))
        return terms.apply("where", is_finite, operand, 0)

    def _place(self, terms: Sequence[Term], writes: Sequence[Write]) -> None:
        """Give each term its stage, and each barrier its operands and its result."""
        writes = list(writes)
        for term in terms:
            latest = max((self._stage[argument] for argument in term.arguments), default=0)
            self._stage[term] = latest + term.is_barrier
            if term.op == "read":
                self._homes[term] = term.detail
                self._ready[term] = -1
        # A value that is widened is read from where it is written anyway, and not from a copy.
        widened = {term.arguments[0] for term in terms if term.op == "widen"}
        for write in [write for write in writes if write.term in widened and not write.term.is_barrier]:
            writes.remove(write)
            self._write(write)
        for term in terms:
            if term.is_barrier and term not in self._homes:
                self._add_barrier(term, terms, writes)
        for write in writes:
            self._write(write)

    def _add_barrier(self, term: Term, terms: Sequence[Term], writes: list[Write]) -> None:
        first = term.arguments[0]
        self._ready[term] = -1
        if term.op in MAXIMA and term.detail != SHIFT:
            # Whatever is compared with a maximum must have the very same bits, so it isn't computed again.
            self._plain(first.arguments[0] if first.op == "negate" else first)
        if term.op in ("spread", "gather"):
            self._homes[term] = self._plain(first)._replace(link="parent" if term.op == "spread" else "source")
        elif term.op == "widen":
            self._homes[term] = self._plain(first)._replace(narrow=first.space.axes)
        elif term.op in ("reduce", "reduce_max"):
            self._homes[term] = place = self._new_buffer([term])
            self._write(
                Write(first, place._replace(narrow=term.space.axes), "reduce" if term.op == "reduce" else "reduce_max")
            )
        else:
            self._add_call(term, terms, writes)

    def _add_call(self, term: Term, terms: Sequence[Term], writes: list[Write]) -> None:
        """Add a barrier that has a kernel of its own."""
        results = [term]
        matrices = ()
        out = None
        if term.op == "product":
            results = [other for other in terms if other.op == "product" and other.arguments == term.arguments]
            matrices = tuple(result.detail for result in results)
        if term.op == "back_product":
            matrices = term.detail
            operands = [self._side_by_side(term.arguments)]
            # Written straight to where it is wanted, if nothing else reads it.
            if term in self._final and (direct := next((write for write in writes if write.term is term), None)):
                writes.remove(direct)
                out = direct.place
        else:
            operands = [self._plain(argument) for argument in term.arguments]
        out = out or self._new_buffer(results)
        for index, result in enumerate(results):
            self._homes[result] = out._replace(part=index)
            self._ready[result] = -1
        barrier = Barrier(term.op, term.space, out, operands, term.arguments[0].space, matrices)
        self._barriers.append((self._stage[term], barrier))

    def _new_buffer(self, terms: Sequence[Term]) -> Place:
        name = Name("own", len(self.routine.buffers))
        self.routine.buffers[name] = Buffer(tuple(term.space for term in terms))
        return Place(name)

    def _write(self, write: Write) -> None:
        self._writes.append(write)
        if write.mode != "set":
            return
        if write.term not in self._homes:
            self._homes[write.term] = write.place
            self._ready[write.term] = self._stage[write.term]
        if write.place.link is None:
            self._copies.setdefault(write.term, write.place)

    def _plain(self, term: Term) -> Place:
        """Return a place that holds the term with no link and with all its axes, and write it there if need be."""
        if (home := self._homes.get(term)) is not None and home == home.plain:
            return home
        if term not in self._copies:
            self._write(Write(term, self._new_buffer([term])))
        return self._copies[term]

    def _side_by_side(self, terms: Sequence[Term]) -> Place:
        for name, run in self._runs.items():
            for first in range(len(run)):
                if run[first : first + len(terms)] == list(terms):
                    return Place(name, first)
        if len(terms) == 1:
            return self._plain(terms[0])
        place = self._new_buffer(terms)
        self._runs[place.buffer] = list(terms)
        for index, term in enumerate(terms):
            self._write(Write(term, place._replace(part=index)))
        return place

    def _save(self, needed: Sequence[Term]) -> None:
        """Keep what the backward pass reads, unless one operation on what is kept anyway gives it again."""

        def free(term: Term) -> bool:
            return term.op in ("number", "vector", "constant") or (term in self._homes and term.op != "product")

        for term in needed:
            if term not in self._homes and not all(map(free, term.arguments)):
                self._plain(term)
                self.routine.saved.append(term)

    def _flush(self) -> list[Stage]:
        stages: list[tuple[int, int, Stage]] = [(stage, 0, barrier) for stage, barrier in self._barriers]
        groups: dict[tuple[int, Space], list[Write]] = {}
        for write in self._writes:
            groups.setdefault((self._stage[write.term], write.term.space), []).append(write)
        for (stage, space), writes in groups.items():
            known = {term for term, ready in self._ready.items() if ready < stage}
            needed = ancestry([write.term for write in writes], known)
            loads = {term: self._homes[term] for term in needed if term in known}
            stages.append((stage, 1, Fused(space, writes, loads)))
        self._writes = []
        self._barriers = []
        return [stage for _, _, stage in sorted(stages, key=lambda stage: stage[:2])]
