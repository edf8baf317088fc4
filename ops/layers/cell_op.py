"""What recurrence and recursion share: a cell, its size and its parameters."""

from dataclasses import dataclass

from ops.base.errors import InputError
from ops.cells.cell import Cell
from ops.cells.compile import CompiledCell
from ops.cells.widths import INPUT
from ops.layers.base import Op, Parameter, at_least, option
from ops.plan.initialisers import Init, by_fan_in


@dataclass(frozen=True, kw_only=True)
class CellOp(Op):
    cell: Cell = option("A file in `conf/cell/`, or an entry of the model's `cells:`.")
    size: int = option("The width of each state.")

    def __post_init__(self) -> None:
        at_least(self, 1, "size")

    def headline(self) -> tuple[str, ...]:
        return ("cell",)

    def equations(self) -> Cell:
        return self.cell

    def cell_parameters(self, compiled: CompiledCell, input_width: int) -> dict[str, Parameter]:
        if compiled.tied and input_width != self.size:
            raise InputError(
                f"cell {self.cell.name!r} combines x with its state element by element, so its size ({self.size}) "
                f"must equal its input's ({input_width}).",
                "size",
            )
        parameters = {}
        for name, kind in compiled.parameters.items():
            width = input_width if kind == INPUT else self.size
            if name in self.cell.vectors:
                parameters[name] = Parameter((width,), Init("constant", value=self.cell.vectors[name]))
            else:
                parameters[name] = Parameter((self.size, width), by_fan_in(self.size))
        return parameters
