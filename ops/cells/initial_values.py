"""The initial values of matrices and vectors that are written as expressions."""

from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.cells.axes import Axes
from ops.cells.cell import FAN_IN, Cell
from ops.cells.expression import walk
from ops.cells.interpreter import Interpreter
from ops.cells.sizes import Axis, Sizes


@dataclass(frozen=True)
class InitialExpression:
    """An initialiser that evaluates the `value` of the weight `name`. A matrix's last axis is `fan_in`."""

    cell: Cell
    name: str
    sizes: Sizes
    axes: tuple[str, ...]

    @staticmethod
    def of(cell: Cell, name: str, axes: Axes, sizes: Sizes) -> "InitialExpression":
        own = axes.of_name(name)
        fan_in = sizes.width(axes.of_operand(name)) if name in cell.matrices else 1
        own = (*own, FAN_IN) if name in cell.matrices else own
        for each in walk([cell.initial_value(name)]):
            listed = each.mask.axes or () if each.mask else [each.name] * (each.op == "index")
            if lacking := [axis for axis in listed if axis not in own]:
                problem = f"the initial value of {name!r} varies along {lacking[0]!r}, which is not one of its axes."
                raise InputError(f"{cell.title}: {problem} Declare it with {{axes: [...], value: ...}}.")
        return InitialExpression(cell, name, Sizes([*sizes, Axis(FAN_IN, fan_in)]), own)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        expression = self.cell.initial_value(self.name)
        masks = [each.mask for each in walk([expression]) if each.mask]
        axes = Axes([axis.name for axis in self.sizes], (), {}, {}, [expression], mask_axes=self.axes)
        drawn = {}
        for mask in masks:
            count = self.sizes.width(self.axes if mask.axes is None else mask.axes)
            chances = rng.standard_normal(count) if mask.kind == "normal" else rng.random(count)
            drawn[mask] = (chances >= mask.rate) * mask.kept if mask.kind == "dropout" else chances
        [values] = Interpreter([(expression, self.axes)], axes, self.sizes, {})(drawn)
        if not (np.abs(values) < 1e30).all():
            raise InputError(f"{self.cell.title}: the initial value of {self.name!r} is not finite.")
        return values.reshape(shape).astype(np.float32)
