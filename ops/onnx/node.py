"""What an op is given to write its ONNX form: the padded rows of each level, and the state that it may carry.

A value is `[batch, *dims]`, with an axis of steps before `dims` for each level below the example. Padding may hold
anything, so an op that mixes rows masks them first.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.onnx.builder import DOUBLE, FLOAT, Builder, Tensor
from ops.plan.structure import Level, Shape

LOWEST = -1e30  # a score that no softmax picks. With infinity, an empty sequence would give NaN


def depth(level: Level) -> int:
    """Return the axis along which a level's steps lie."""
    return 0 if level.parent is None else 1 + depth(level.parent)


@dataclass(frozen=True)
class PaddedRows:
    axis: int
    lengths: Tensor  # with the axes before `axis`
    places: Tensor  # [steps]
    real: Tensor  # with the axes up to `axis`

    def masked(self, x: Any, fill: float = 0.0) -> Tensor:
        return self.real.widened(-1)("Where", x, fill)

    def for_each_run(self, x: Any) -> Tensor:
        """Return a vector for each sequence, given either that or one vector for them all."""
        return self.lengths.builder.apply("Expand", x, self.lengths.widened(-1)("Shape"))

    def pick(self, x: Tensor, places: Tensor) -> Tensor:
        """Return the rows at some places of each sequence."""
        return x("GatherND", places.widened(-1), batch_dims=self.axis)


@dataclass
class State:
    default: Array  # of the optional input
    dims: Sequence[int | None]  # after the batch; None grows
    final: Tensor | None = None


@dataclass(frozen=True)
class OnnxNode:
    builder: Builder
    path: str
    shapes: Sequence[Shape]  # of the inputs
    shape: Shape
    levels: dict[str, PaddedRows]  # the whole model's
    states: dict[str, State] | None  # the whole model's, or None where this node can't go on from an earlier call

    def rows(self, input: int = 0) -> PaddedRows:
        return self.levels[self.shapes[input].level.name]

    def repeated(self, inputs: Sequence[Tensor], level: Level) -> list[Tensor]:
        """Return the node's inputs, with one from the level above repeated for each row."""
        return [
            x if shape.level == level else x.widened(-2)("Expand", self.levels[level.name].real.widened(-1)("Shape"))
            for x, shape in zip(inputs, self.shapes, strict=True)
        ]

    def carried(self, name: str, start: Tensor, dims: Sequence[int], dtype: Any = np.float32) -> Tensor:
        """Return the state that the caller gives, or else `start`."""
        if self.states is None:
            return start
        given = self._state(name, State(np.zeros((0, *dims), dtype), dims))
        return given.joined(start, axis=0)("Slice", [0], start("Shape", end=1), [0])

    def keep(self, name: str, final: Tensor) -> None:
        if self.states is not None:
            self.states[f"{self.path}.{name}"].final = final

    @cached_property
    def seen(self) -> Tensor:
        """For each sequence, the number of rows in earlier calls."""
        seen = self.carried("seen", self.rows(-1).lengths * 0, (), np.int64)
        self.keep("seen", seen + self.rows(-1).lengths)
        return seen

    def places(self) -> Tensor:
        """Return each row's place in its whole sequence, and 0 for padding."""
        return self.rows(-1).real("Where", self.seen.widened(-1) + self.rows(-1).places, 0)

    def after_earlier(self, name: str, x: Tensor, width: int, most: int) -> Tensor:
        """`x` after up to `most` rows of earlier calls. Where a sequence has fewer than others, zeros come first."""
        rows = self.rows(-1)
        if self.states is None:
            return rows.masked(x)
        earlier = self._state(name, State(np.zeros((1, 0, width), np.float32), (None, width)))
        whole = earlier("Expand", rows.lengths.widened(-2, -1)("Shape")).joined(rows.masked(x), axis=1)
        count = (self.seen + rows.lengths)("ReduceMax", keepdims=0)("Min", most)
        places = self.builder.count_to(count) + (earlier.length(1) + rows.lengths - count).widened(-1)
        self.keep(name, (places > -1).widened(-1)("Where", rows.pick(whole, places("Max", 0)), 0.0))
        return whole

    def angles(self, frequencies: Array) -> Tensor:
        """Return each row's place times each frequency. Whole turns go in float64, as float32 would blur them."""
        rates, turn = (self.builder.constant(each, np.float64) for each in (frequencies, 2 * np.pi))
        return (self.places()("Cast", to=DOUBLE).widened(-1) * rates)("Mod", turn, fmod=1)("Cast", to=FLOAT)

    def _state(self, name: str, state: State) -> Tensor:
        assert self.states is not None
        self.states.setdefault(f"{self.path}.{name}", state)
        return Tensor(self.builder, f"{self.path}.{name}_in")
