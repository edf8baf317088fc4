"""Keeps up to date the copies of weights that a step's multiplies read."""

from collections.abc import Collection
from itertools import chain

from ops.plan.plan import Plan
from ops.plan.weights import Weight
from ops.runtime.program import Call, Program


class Packing:
    def __init__(self, plan: Plan) -> None:
        self._calls = list(chain.from_iterable(plan.packing.values()))
        self._threads = plan.threads
        self._sources = {call: plan.copied[call] for call in self._calls if call in plan.copied}
        # Calls that copy no weight read the other copies, so they go last.
        self._whole = self._rest = self._program(self._sources)
        self._weights = plan.weights
        self._counts = list({weight.changes for weight in plan.weights})
        self._fresh_at = self._updated_at = -1  # values of `_changes`

    def refresh(self) -> None:
        changes = self._changes()
        if changes == self._fresh_at:
            return
        if changes == self._updated_at:
            self._rest.run()
        else:
            for weight in self._weights:
                weight.wait()
            self._whole.run()
        self._fresh_at = changes

    def copies_of(self, weight: Weight) -> list[Call]:
        """Each row of their spans is that row of the weight."""
        return [call for call, source in self._sources.items() if source is weight]

    def leave_to_optimizer(self, unpacked: Collection[Weight]) -> None:
        """The optimiser packs each weight as it updates it, except those in `unpacked`, which `refresh` then does."""
        self._rest = self._program([call for weight in unpacked for call in self.copies_of(weight)])

    def updated(self) -> None:
        """The latest change was that optimiser's, at the end of a step that began with `refresh`."""
        self._updated_at = self._changes()

    def _changes(self) -> int:
        total = 0
        for count in self._counts:  # a generator would show in a small model's step
            total += count.value
        return total

    def _program(self, copies: Collection[Call]) -> Program:
        return Program([*copies, *(call for call in self._calls if call not in self._sources)], self._threads)
