"""From terms to stages: multiplies and other barriers, each followed by one fused element-wise loop."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ops.cells.derivatives import differentiate
from ops.cells.terms import BARRIERS, Place, Space, Term, Terms, ancestry


class Store(NamedTuple):
    term: Term
    place: Place
    # `put` sets or adds, as a flag says at run time; `sum` adds all rows into the thread's own.
    mode: Literal["set", "put", "sum"] = "set"


@dataclass
class Fused:
    space: Space
    stores: list[Store]
    loads: dict[Term, Place]


@dataclass
class Barrier:
    op: str
    space: Space
    out: Place
    operands: list[Place]
    matrices: tuple[str, ...] = ()  # one for each block of a product's result, or of a back_product's operand


@dataclass
class Buffer:
    space: Space
    blocks: int = 1
    scratch: bool = False  # dead after its step


@dataclass
class Block:
    """A straight run of stages. It has its own `buffers`; its user supplies the others that it names."""

    forward: list[Fused | Barrier] = field(default_factory=list)
    backward: list[Fused | Barrier] = field(default_factory=list)
    buffers: dict[str, Buffer] = field(default_factory=dict)
    homes: dict[Term, Place] = field(default_factory=dict)
    # Left until all steps are done: (matrix, rows, operand, gradient), and the gradients of shared reads.
    matrix_gradients: list[tuple[str, str, Place, Place]] = field(default_factory=list)
    shared_gradients: dict[Place, Place] = field(default_factory=dict)
    vectors: list[str] = field(default_factory=list)
    aliases: dict[Place, Place] = field(default_factory=dict)


def gradient_of(place: Place) -> Place:
    return place._replace(buffer=f"d_{place.buffer}")


class Stager:
    """Builds one block."""

    def __init__(self, terms: Terms) -> None:
        self.terms, self.block = terms, Block()
        self._homes = self.block.homes
        self._ready: dict[Term, int] = {}  # the stage after which a term can be read from its home
        self._copies: dict[Term, Place] = {}  # with no link, for terms whose home has one
        self._stage: dict[Term, int] = {}
        self._stores: list[Store] = []
        self._barriers: list[tuple[int, Barrier]] = []
        self._runs: dict[str, list[Term]] = {}  # buffers whose blocks hold gradients side by side
        self._saved: list[Term] = []
        self._final: set[Term] = set()

    def build(
        self,
        outputs: Sequence[Store],
        seeds: Sequence[tuple[Term, Term]],
        wanted: Sequence[Store],
        kept: Sequence[Term] = (),
    ) -> Block:
        """`wanted` says where the gradient of each read goes; `kept` terms need a home but have no set place."""
        block = self.block
        forward = ancestry([*(store.term for store in outputs), *kept])
        gradients = differentiate(self.terms, seeds)
        self._place(forward, outputs)
        for term in kept:
            self._plain(term)

        zero = self.terms.number
        stores = [store._replace(term=gradients.get(store.term) or zero(0, store.term.space)) for store in wanted]
        live = [term for term in forward if term in gradients]
        vectors = [term for term in live if term.op == "vector"]
        block.vectors = list(dict.fromkeys(term.detail for term in vectors))
        stores += [Store(gradients[term], Place(f"sum:{term.detail}"), "sum") for term in vectors]
        products = [term for term in live if term.op == "product"]
        shared = [term for term in live if term.op == "read" and term.detail.link == "source"]
        roots = [*(store.term for store in stores), *(gradients[term] for term in [*products, *shared])]
        backward = ancestry(roots, known=set(forward))
        self._save([term for term in backward if term in self._stage])
        uses = Counter([*roots, *(argument for term in backward for argument in term.arguments)])
        self._final = {store.term for store in stores if store.mode != "sum" and uses[store.term] == 1}
        block.forward = self._flush()

        self._ready = dict.fromkeys(self._homes, -1)
        self._stage = dict.fromkeys(forward, 0)
        for _, seed in seeds:
            if seed.op == "read" and seed.detail.link is None:
                self._runs.setdefault(seed.detail.buffer, []).append(seed)
        self._place([term for term in backward if term not in self._stage], stores)
        for term in products:
            operand, gradient = self._plain(term.arguments[0]), self._plain(gradients[term])
            block.matrix_gradients.append((term.detail, term.space.rows, operand, gradient))
        block.shared_gradients = {term.detail: self._plain(gradients[term]) for term in shared}
        block.backward = self._flush()
        self._find_scratch(kept)
        self._reuse_saved()
        return block

    def _place(self, terms: Sequence[Term], stores: Sequence[Store]) -> None:
        """Give each term its stage, and each barrier its operands and its result."""
        stores = list(stores)
        for term in terms:
            latest = max((self._stage[argument] for argument in term.arguments), default=0)
            self._stage[term] = latest + (term.op in BARRIERS)
            if term.op == "read":
                self._homes[term], self._ready[term] = term.detail, -1
        for term in terms:
            if term.op in BARRIERS and term not in self._homes:
                self._add_barrier(term, terms, stores)
        for store in stores:
            self._store(store)

    def _add_barrier(self, term: Term, terms: Sequence[Term], stores: list[Store]) -> None:
        stage, results = self._stage[term], [term]
        if term.op == "spread":
            self._homes[term], self._ready[term] = self._plain(term.arguments[0])._replace(link="parent"), -1
            return
        matrices, out = (), None
        if term.op == "product":
            results = [other for other in terms if other.op == "product" and other.arguments == term.arguments]
            matrices = tuple(result.detail for result in results)
        if term.op == "back_product":
            matrices, operands = term.detail, [self._side_by_side(term.arguments)]
            # Written straight to where it is wanted, if nothing else reads it.
            if term in self._final and (direct := next((s for s in stores if s.term is term), None)):
                stores.remove(direct)
                out = direct.place
        else:
            operands = [self._plain(argument) for argument in term.arguments]
        out = out or self._new_buffer(term.space, len(results))
        for index, result in enumerate(results):
            self._homes[result], self._ready[result] = out._replace(block=index), -1
        self._barriers.append((stage, Barrier(term.op, term.space, out, operands, matrices)))

    def _new_buffer(self, space: Space, blocks: int = 1) -> Place:
        name = f"own{len(self.block.buffers)}"
        self.block.buffers[name] = Buffer(space, blocks)
        return Place(name)

    def _store(self, store: Store) -> None:
        self._stores.append(store)
        if store.mode != "set":
            return
        if store.term not in self._homes:
            self._homes[store.term], self._ready[store.term] = store.place, self._stage[store.term]
        if store.place.link is None:
            self._copies.setdefault(store.term, store.place)

    def _plain(self, term: Term) -> Place:
        """A home with no link."""
        if (home := self._homes.get(term)) is not None and home.link is None:
            return home
        if term not in self._copies:
            self._store(Store(term, self._new_buffer(term.space)))
        return self._copies[term]

    def _side_by_side(self, terms: Sequence[Term]) -> Place:
        for name, run in self._runs.items():
            for first in range(len(run)):
                if run[first : first + len(terms)] == list(terms):
                    return Place(name, first)
        if len(terms) == 1:
            return self._plain(terms[0])
        place = self._new_buffer(terms[0].space, len(terms))
        self._runs[place.buffer] = list(terms)
        for index, term in enumerate(terms):
            self._store(Store(term, place._replace(block=index)))
        return place

    def _save(self, needed: Sequence[Term]) -> None:
        """Keep what the backward pass reads, unless one operation on what is kept anyway gives it again."""

        def free(term: Term) -> bool:
            return term.op in ("number", "vector") or (term in self._homes and term.op != "product")

        for term in needed:
            if term not in self._homes and not all(map(free, term.arguments)):
                self._plain(term)
                self._saved.append(term)

    def _flush(self) -> list[Fused | Barrier]:
        steps: list[tuple[int, int, Fused | Barrier]] = [(stage, 0, barrier) for stage, barrier in self._barriers]
        groups: dict[tuple[int, Space], list[Store]] = {}
        for store in self._stores:
            groups.setdefault((self._stage[store.term], store.term.space), []).append(store)
        for (stage, space), stores in groups.items():
            known = {term for term, ready in self._ready.items() if ready < stage}
            needed = ancestry([store.term for store in stores], known)
            loads = {term: self._homes[term] for term in needed if term in known}
            steps.append((stage, 1, Fused(space, stores, loads)))
        self._stores, self._barriers = [], []
        return [step for _, _, step in sorted(steps, key=lambda step: step[:2])]

    def _find_scratch(self, kept: Collection[Term]) -> None:
        """A multiply's result that only the fused loops of its own pass read can share memory between steps."""
        block = self.block
        lasting = {self._homes[term].buffer for term in kept}
        lasting |= {place.buffer for _, _, *places in block.matrix_gradients for place in places}
        lasting |= {place.buffer for place in block.shared_gradients.values()}
        for step in [*block.forward, *block.backward]:
            places = step.operands if isinstance(step, Barrier) else [p for p in step.loads.values() if p.link]
            lasting |= {place.buffer for place in places}
        read_later = {place.buffer for step in block.backward for place in _reads(step)}
        for steps, excluded in ((block.forward, lasting | read_later), (block.backward, lasting)):
            for step in steps:
                if isinstance(step, Barrier) and step.matrices and step.out.buffer in block.buffers:
                    block.buffers[step.out.buffer].scratch = step.out.buffer not in excluded

    def _reuse_saved(self) -> None:
        """Keep a saved value where a gradient will be written after its last use."""
        block = self.block
        last_read = {place._replace(link=None): i for i, step in enumerate(block.backward) for place in _reads(step)}
        waiting = list(self._saved)
        for index, step in enumerate(block.backward):
            for store in step.stores if isinstance(step, Fused) else []:
                fits = [t for t in waiting if t.space == step.space and last_read.get(self._homes[t], 0) <= index]
                if fits and store.place.buffer in block.buffers:
                    waiting.remove(fits[0])
                    block.aliases[self._homes[fits[0]]] = store.place
                    del block.buffers[self._homes[fits[0]].buffer]


def _reads(step: Fused | Barrier) -> list[Place]:
    return step.operands if isinstance(step, Barrier) else list(step.loads.values())
