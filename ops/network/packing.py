"""Keeps up to date the copies of weights that a step's multiplies read."""

from collections.abc import Collection
from itertools import chain

from ops.plan.plan import Plan
from ops.plan.weights import Weight
from ops.runtime.program import Call, Program


class Packing:
    def __init__(self, plan: Plan) -> None:
        self._calls, self._threads = list(chain.from_iterable(plan.packing.values())), plan.threads
        self._sources = {call: plan.copied[call] for call in self._calls if call in plan.copied}
        # Calls that copy no weight read the other copies, so they go last.
        self._whole = self._rest = self._program(self._sources)
        self._fresh_at = self._updated_at = -1  # counts of `Weight.changes`

    def refresh(self) -> None:
        if self._fresh_at != (changes := Weight.changes):
            (self._rest if self._updated_at == changes else self._whole).run()
            self._fresh_at = changes

    def copies_of(self, weight: Weight) -> list[Call]:
        """Each row of their spans is that row of the weight."""
        return [call for call, source in self._sources.items() if source is weight]

    def leave_to_optimizer(self, but: Collection[Weight]) -> None:
        """It changes only the weights whose copies it makes itself, and those in `but`."""
        self._rest = self._program([call for weight in but for call in self.copies_of(weight)])

    def updated(self) -> None:
        """The latest change was that optimiser's, at the end of a step that began with `refresh`."""
        self._updated_at = Weight.changes

    def _program(self, copies: Collection[Call]) -> Program:
        return Program([*copies, *(call for call in self._calls if call not in self._sources)], self._threads)
