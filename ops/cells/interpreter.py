"""Equations in plain float64 NumPy: the reference that the compiler is tested against."""

from collections.abc import Mapping, Sequence

import numpy as np

from ops.base.arrays import Array
from ops.cells.expression import LINKS, Expression, walk
from ops.cells.functions import FUNCTIONS
from ops.kernels.rows import NORM_EPSILON


def _layer_norm(v: Array) -> Array:
    return (v - v.mean(-1, keepdims=True)) / np.sqrt(v.var(-1, keepdims=True) + NORM_EPSILON)


class Interpreter:
    def __init__(self, results: Sequence[Expression], weights: Mapping[str, Array], size: int) -> None:
        self.results, self.weights, self.size = results, weights, size
        self.order = list(walk(results))

    def __call__(self, inputs: Mapping[str, Array], linked: Mapping[tuple[str, str], Array]) -> list[Array]:
        """`linked` is by (link, state); that of `child` has one row for each child. What is absent is zero."""
        values: dict[Expression, Array] = {}
        zero = np.zeros(1)
        with np.errstate(all="ignore"):
            for expression in self.order:
                op, name, arguments = expression.op, expression.name, [values[a] for a in expression.arguments]
                if op == "number":
                    value = zero + expression.number
                elif op in ("input", "vector"):
                    value = (inputs if op == "input" else self.weights).get(name, zero)
                elif op in LINKS:
                    value = linked.get((op, name), np.zeros((0, 1)) if op == "child" else zero)
                elif op == "product":
                    matrix = self.weights.get(name, np.zeros((self.size, arguments[0].shape[-1])))
                    value = (arguments[0] + np.zeros(matrix.shape[1])) @ matrix.T
                elif op in ("sum", "layer_norm"):
                    value = arguments[0].sum(0) if op == "sum" else _layer_norm(arguments[0])
                else:
                    value = FUNCTIONS[op].reference(*arguments)
                values[expression] = value
        return [values[result] + np.zeros(self.size) for result in self.results]
