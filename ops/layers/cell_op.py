"""What recurrence and recursion share: a cell, its widths, its parameters and its outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ops.base.errors import InputError, suggest
from ops.cells.axes import SIZE, input_axis
from ops.cells.cell import Cell
from ops.cells.compile import CellSpec, parameter_names
from ops.cells.initial_values import InitialExpression
from ops.cells.interpreter import Interpreter
from ops.cells.lowering import Kind
from ops.cells.sizes import Axis, Sizes, axis_widths
from ops.layers.base import Named, Op, Parameter, at_least, headline_option, option
from ops.plan.initialisers import Init, Initialiser, by_fan_in
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Level, Shape
from ops.plan.value import Value
from ops.plan.weights import Weight


def declared_parameter(spec: CellSpec, name: str, fan_in: int | None = None) -> Parameter:
    """Return a matrix or a vector of some equations. By default a matrix starts uniform within `fan_in ** -0.5`."""
    cell = spec.cell
    declared = spec.cell.weights[name]
    shape: tuple[int, ...] = (spec.sizes.width(spec.axes.of_name(name)),)
    if name in cell.matrices:
        shape += (spec.sizes.width(spec.axes.of_operand(name)),)
    init: Initialiser
    if isinstance(declared.value, str):
        init = InitialExpression.of(cell, name, spec.axes, spec.sizes)
    else:
        init = by_fan_in(fan_in or shape[1]) if declared.value is None else Init("constant", value=declared.value)
    return Parameter(shape, init, frozen=name in cell.frozen, decays=declared.weight_decay)


@dataclass(frozen=True, kw_only=True)
class CellOp(Op):
    arity = (1, None)
    cell: Cell = headline_option("A file in `conf/cell/`, or an entry of the model's `cells:`.")
    size: int = option("The width of the axis `size`.")
    axes: dict[str, int | str] | None = option("Widths in place of the cell's own, as in `{n: 32}`.", default=None)
    output: str | None = option("The equation to give, in place of the cell's own output.", default=None)

    def __post_init__(self) -> None:
        at_least(self, 1, "size")
        for name in self.axes or {}:
            if name not in (known := dict(self.cell.axes)):
                raise InputError(f"cell {self.cell.name!r} has no axis {name!r} to set.{suggest(name, known)}", "axes")
        if self.output is not None and self.output not in self.output_names():
            problem = (
                "has no equation" if self.output not in self.cell.equations else "keeps no one value at each row for"
            )
            hint = suggest(self.output, set(self.output_names()))
            raise InputError(f"cell {self.cell.name!r} {problem} {self.output!r}.{hint}", "output")

    @property
    def mixes_examples(self) -> bool:  # type: ignore[override]
        return self.cell.differs_in_training

    def attended(self, inputs: Sequence[Shape]) -> list[Level]:
        return [inputs[self.cell.inputs.index(name)].level for name in self.cell.attends]

    def input_names(self, count: int) -> Sequence[str]:
        return (*self.cell.inputs, *[""] * count)[:count] if len(self.cell.inputs) > 1 else ()

    def output_names(self) -> tuple[str, ...]:
        return self.cell.outputs

    def named_outputs(self) -> Mapping[str, Op]:
        return {name: replace(self, output=name) for name in self.output_names()}

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        return self.build_with(plan, inputs, weights, ())[0]

    def build_with(
        self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight], others: Sequence[str]
    ) -> list[Value]:
        raise NotImplementedError

    def outputs(self, others: Sequence[str] = ()) -> tuple[str, ...]:
        return (self.output or self.cell.output, *others)

    def spec(self, widths: Sequence[int], kinds: tuple[Kind, ...], outputs: tuple[str, ...]) -> CellSpec:
        """Return the cell as it is compiled for inputs of these widths, which must suit its equations."""
        cell = self.cell
        axes = self.cell.inferred(outputs)
        named = axis_widths(
            self.size, list((dict(cell.axes) | (self.axes or {})).items()), dict(zip(cell.inputs, widths, strict=True))
        )
        named |= {input_axis(name): width for name, width in zip(cell.inputs, widths, strict=True)}
        sizes = Sizes(Axis(*each) for each in named.items())
        for name, width in zip(cell.inputs, widths, strict=True):
            if (needed := sizes.width(own := axes.of_name(name))) == width:
                continue
            if own == (SIZE,) and name not in cell.declared:
                problem = f"combines {name} with its state element by element, so its size ({needed})"
                raise InputError(f"cell {cell.name!r} {problem} must equal its input's ({width}).", "size")
            problem = f"gives {name} the axes [{', '.join(own)}], so that input must be {needed} wide"
            raise InputError(f"cell {cell.name!r} {problem}, not {width}.", "input")
        spec = CellSpec(cell, sizes, kinds, outputs, (True,) * len(widths))
        spec.check_limits()
        return spec

    def cell_parameters(self, spec: CellSpec) -> dict[str, Parameter]:
        return {name: self.parameter(spec, name) for name in parameter_names(self.cell, spec.sizes, spec.kinds)}

    def parameter(self, spec: CellSpec, name: str) -> Parameter:
        return declared_parameter(spec, name, self.size)

    def interpreter(self, spec: CellSpec, weights: Named) -> Interpreter:
        """Return an interpreter that gives the states, then the outputs, then any shares of attention."""
        results = [(self.cell.expressions[name], spec.output_axes(name)) for name in (*self.cell.state, *spec.outputs)]
        results += [(shares, spec.axes.of_result(shares))] if (shares := self.cell.attention) else []
        return Interpreter(results, spec.axes, spec.sizes, weights, spec.training)

    def check_count(self, count: int, more: Sequence[int], others: str = "") -> None:
        """`more` lists how many inputs it may have beside the cell's."""
        if count - len(self.cell.inputs) not in more:
            reads = f"{len(self.cell.inputs)} input(s), {', '.join(self.cell.inputs)}{others}"
            raise InputError(f"cell {self.cell.name!r} takes {reads}, but `input` names {count - more[0]}.", "input")
