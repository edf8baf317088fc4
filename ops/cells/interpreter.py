"""Equations in plain float64 NumPy: the reference that the compiler is tested against."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from math import prod
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.cells.axes import Axes
from ops.cells.expression import LINKS, Expression, walk
from ops.cells.functions import FUNCTIONS
from ops.cells.sizes import Sizes
from ops.kernels.rows import NORM_EPSILON

Result = tuple[Expression, Sequence[str]]  # with the axes that it is widened to
# Given an expression, its arguments' values and its own, an observer returns the value to go on with.
Observer = Callable[[Expression, Sequence[Array], Array], Array]
_observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """Show the observer every value that any op's reference computes from equations."""
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)


class Interpreter:
    """A value has a dimension for rows or children, then one for each axis; those that it lacks have length 1."""

    def __init__(
        self, results: Sequence[Result], axes: Axes, sizes: Sizes, weights: Mapping[str, Array], training: bool = False
    ) -> None:
        self.training = training
        self.results = results
        self.axes = axes
        self.sizes = sizes
        self.weights = weights
        self.order = list(walk([expression for expression, _ in results]))
        self._dimension = {axis.name: index for index, axis in enumerate(sizes, 1)}
        self._zero = np.zeros([1] * (len(sizes) + 1))
        self._shape = cache(lambda names: (-1, *(axis.width if axis.name in names else 1 for axis in sizes)))
        self._shapes = {expression: self._shape(tuple(axes.of_result(expression))) for expression in self.order}

    def __call__(self, given: Mapping[Any, Array]) -> list[Array]:
        """Return each result as [rows, flat width], from flat inputs by name, states by (link, state), and masks.

        The state of `child` has a row for each child, and an attended input has all its example's rows. An absent
        mask is its mean, and anything else absent is zero.
        """
        values: dict[Expression, Array] = {}
        observer = _observer.get()
        with np.errstate(all="ignore"):
            for expression in self.order:
                arguments = [values[each] for each in expression.arguments]
                value = self._value(expression, arguments, given)
                values[expression] = observer(expression, arguments, value) if observer else value
        return [self._flat(values[expression], axes) for expression, axes in self.results]

    def _value(self, expression: Expression, arguments: list[Array], given: Mapping[Any, Array]) -> Array:
        op = expression.op
        name = expression.name
        shape = self._shapes[expression]
        if op == "index":
            return np.arange(float(self.sizes.width([name]))).reshape(shape)
        if op in ("training", "option"):
            return self._zero + (self.training if op == "training" else self.weights[name].item())
        if op == "own":
            return given[op, name].reshape(shape)
        if op in FUNCTIONS:
            return FUNCTIONS[op].reference(*arguments)
        if op in ("number", "width"):
            return self._zero + (expression.number if op == "number" else self.sizes.width([name]))
        if expression.mask:
            return (
                given[expression.mask].reshape(shape) if expression.mask in given else self._zero + expression.mask.mean
            )
        if op in ("input", "attended", "vector", *LINKS):
            flat = self.weights.get(name) if op == "vector" else given.get((op, name) if op in LINKS else name)
            return np.zeros((int(op != "child"), *shape[1:])) if flat is None else flat.reshape(shape)
        [value] = arguments
        if op == "product" and name in self.axes.over:
            return self._partial_product(expression, value).reshape(shape)
        if op == "product":
            operand = self._flat(value, self.axes.of_operand(name))
            if name not in self.weights:
                return np.zeros((len(operand), *shape[1:]))
            return (operand @ self.weights[name].T).reshape(shape)
        if op == "layer_norm":
            within = tuple(range(1, value.ndim))
            centred = value - value.mean(within, keepdims=True)
            return centred / np.sqrt(value.var(within, keepdims=True) + NORM_EPSILON)
        along = self._dimension[name] if name else 0
        value = value + np.zeros((1, *self._shape((name,))[1:]))
        if op in ("sum", "reduce"):
            return value.sum(along, keepdims=True)
        return value.max(along, keepdims=True, initial=-np.inf)

    def _partial_product(self, product: Expression, value: Array) -> Array:
        spaces = self.axes.of_result(product.arguments[0]), self.axes.of_result(product)
        operand = self._flat(value, spaces[0]).reshape(-1, *(axis.width for axis in self.sizes.pick(spaces[0])))
        subscripts, dims = self.axes.contraction(product, self.sizes)
        return np.asarray(np.einsum(subscripts, operand, self.weights[product.name].reshape(dims)))

    def _flat(self, value: Array, axes: Sequence[str]) -> Array:
        shape = (len(value), *self._shape(tuple(axes))[1:])
        return (value if value.shape == shape else np.broadcast_to(value, shape)).reshape(len(value), prod(shape[1:]))
