"""An ONNX graph as plain records, so that ops can give their ONNX form without the `onnx` package."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ops.base.arrays import Array

FLOAT, INT64, DOUBLE = 1, 7, 11  # ONNX's codes, for Cast
END = 2**62  # of a slice


@dataclass(frozen=True)
class Operation:
    kind: str  # an operator of opset 21
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Body:
    """One step of a Scan. Its outputs are floats of one rank."""

    inputs: list[str]
    outputs: list[str]
    rank: int
    operations: list[Operation]


def _operator(kind: str, swapped: bool = False) -> Callable[[Tensor, Any], Tensor]:
    return lambda own, other: own.builder.apply(kind, *((other, own) if swapped else (own, other)))


@dataclass(frozen=True, eq=False)
class Tensor:
    """`x("Tanh")` applies an operator. Among its operands, a Python int is an int64 and a float is a float32."""

    builder: Builder
    name: str

    __array_ufunc__ = None  # so that `array * tensor` comes here
    __add__, __sub__, __mul__, __truediv__, __matmul__ = map(_operator, ("Add", "Sub", "Mul", "Div", "MatMul"))
    __rsub__, __lt__, __gt__, __and__ = _operator("Sub", True), *map(_operator, ("Less", "Greater", "And"))

    def __call__(self, kind: str, *others: Any, **attributes: Any) -> Tensor:
        return self.builder.apply(kind, self, *others, **attributes)

    def widened(self, *axes: int) -> Tensor:
        """Return the tensor with new axes of length 1."""
        return self("Unsqueeze", list(axes)) if axes else self

    def part(self, start: int, stop: int, axis: int = -1) -> Tensor:
        return self("Slice", [start], [stop], [axis])

    def joined(self, *others: Any, axis: int = -1) -> Tensor:
        return self("Concat", *others, axis=axis) if others else self

    def length(self, axis: int) -> Tensor:
        return self("Shape")("Gather", axis)

    def reshaped(self, last: int, dims: Sequence[int]) -> Tensor:
        """Return the tensor with `dims` in place of its `last` axes."""
        shape = self("Shape", end=-last) if last else self("Shape")
        return self("Reshape", shape.joined(np.array(dims, np.int64), axis=0))

    def affine(self, weight: Array, bias: Array | None = None) -> Tensor:
        return self @ weight.T if bias is None else self @ weight.T + bias

    def standardised(self, axes: Sequence[int], eps: float, centres: bool = True) -> Tensor:
        x = self - self("ReduceMean", axes) if centres else self
        return x / ((x * x)("ReduceMean", axes) + float(eps))("Sqrt")


class Builder:
    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.constants: dict[str, Array] = {}
        self.scope = ""  # starts each new name, so that a viewer or an error shows the node
        self._count = 0

    def constant(self, value: Any, dtype: Any = None) -> Tensor:
        """Equal values are stored once, and so are shared weights."""
        array = np.asarray(value)
        array = array.astype(dtype or (np.float32 if array.dtype.kind == "f" else np.int64), order="C")
        name = "#" + hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes()).hexdigest()[:16]
        self.constants[name] = array
        return Tensor(self, name)

    def apply(self, kind: str, *operands: Any, **attributes: Any) -> Tensor:
        return self._add(kind, operands, 1, attributes)[0]

    def count_to(self, stop: Any) -> Tensor:
        return self.apply("Range", 0, stop, 1)

    def scan(
        self,
        step: Callable[[list[Tensor], list[Tensor]], list[Tensor]],
        states: Sequence[Tensor],
        sequences: Sequence[Tensor],
        axis: int,
        reverse: bool = False,
    ) -> list[Tensor]:
        """`step` takes the states and a slice of each sequence, and gives the new states and then its outputs.

        The result is the last states, and then each output along `axis`, which has one axis after it.
        """
        outer, self.operations = self.operations, []
        given = [self._new() for _ in (*states, *sequences)]
        results = [each("Identity") for each in step(given[: len(states)], given[len(states) :])]
        body = Body([each.name for each in given], [each.name for each in results], axis + 1, self.operations)
        self.operations, attributes = outer, {"body": body, "num_scan_inputs": len(sequences)}
        for side, count in (("input", len(sequences)), ("output", len(results) - len(states))):
            attributes |= {f"scan_{side}_axes": [axis] * count, f"scan_{side}_directions": [int(reverse)] * count}
        return self._add("Scan", [*states, *sequences], len(results), attributes)

    def sorted(self, x: Tensor, count: int) -> Tensor:
        """Sort a tensor along its last axis, whose length is `count`."""
        return self._add("TopK", [x, [count]], 2, {"largest": 0})[0]

    def _add(self, kind: str, operands: Sequence[Any], count: int, attributes: dict[str, Any]) -> list[Tensor]:
        names = [(each if isinstance(each, Tensor) else self.constant(each)).name for each in operands]
        outputs = [self._new() for _ in range(count)]
        self.operations.append(Operation(kind, names, [each.name for each in outputs], attributes))
        return outputs

    def _new(self) -> Tensor:
        self._count += 1
        return Tensor(self, f"{self.scope}#{self._count}")
