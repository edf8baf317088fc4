"""Ops that are equations. The compiler gives each its kernels, gradients, float64 reference and ONNX form."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from ops.cells.axes import SIZE, input_axis
from ops.cells.cell import Cell
from ops.cells.compile import CellSpec
from ops.cells.definition import OpDefinition
from ops.cells.functions import FUNCTIONS
from ops.cells.interpreter import Interpreter
from ops.cells.printing import printed
from ops.cells.scalars import first_value, value_at
from ops.cells.sizes import Axis, Sizes, axis_widths
from ops.cells.stateless import OWN, OpRun, OpSpec, attended_rows, compile_op
from ops.layers.attending import (
    attended_by_row,
    build_pairs,
    build_whole_batch,
    check_attended,
    check_same_rows,
    onnx_attend,
)
from ops.layers.base import Arrays, Context, Named, Op, Parameter, at_least, option
from ops.layers.cell_op import declared_parameter
from ops.layers.combining import build_for_each_pixel, build_repeated, common_level, repeated
from ops.onnx.builder import FLOAT, Tensor
from ops.onnx.equations import OnnxEquations
from ops.onnx.node import OnnxNode
from ops.plan.initialisers import Init
from ops.plan.levels import LevelBuffers
from ops.plan.node_plan import NodePlan
from ops.plan.structure import EXAMPLE, Clock, Level, Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work, share

MOST_CLASSES = 2**24  # up to here, float32 holds every id


class Binding(NamedTuple):
    """An op's equations, fitted to the inputs of one node."""

    spec: CellSpec
    widths: tuple[int, ...]  # of the inputs, as the equations see them
    level: Level
    image: tuple[int, ...]  # the height and the width, where each pixel is a row

    def shape(self, output: str) -> Shape:
        return Shape(self.level, (self.spec.output_width(output), *self.image))


@dataclass(frozen=True, kw_only=True)
class Equations(Op):
    """The base of layers and losses that are equations. A subclass sets `defined`, or overrides `definition`."""

    defined: ClassVar[OpDefinition]

    size: int | None = option("The width of the axis `size`. By default, that of the first input.", default=None)

    def __post_init__(self) -> None:
        at_least(self, 1, "size")
        definition = self.definition()
        for name, each in definition.options.items():
            each.check(name, first_value(getattr(self, name, each.value), name))
        known = dict(definition.cell.axes)
        for name in self._axes():
            if name not in known:
                raise InputError(f"op {definition.name!r} has no axis {name!r} to set.{suggest(name, known)}", "axes")

    def definition(self, count: int | None = None) -> OpDefinition:
        """Return its definition for so many inputs. With no `count`, that for the fewest."""
        return self.defined.folded(count) if self.defined.folds and count and count > 2 else self.defined

    @property
    def mixes_examples(self) -> bool:  # type: ignore[override]
        return self.attends_batch or self.definition().cell.differs_in_training

    @property
    def attends_batch(self) -> bool:  # type: ignore[override]
        return bool(self.definition().batch_inputs)

    def looks_ahead(self) -> bool:
        return len(self.definition().cell.attends) > len(self.definition().batch_inputs)

    def input_names(self, count: int) -> Sequence[str]:
        return self.definition(count).cell.inputs if count > 1 and not self.definition().folds else ()

    def attended(self, inputs: Sequence[Shape]) -> list[Level]:
        own = self.binding(inputs).level
        cell = self.definition(len(inputs)).cell
        levels = [shape.level for name, shape in zip(cell.inputs, inputs, strict=True) if name in cell.attends]
        return [level for level in levels if level.parent == own.parent and own.parent]

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        binding = self.binding(inputs)
        return binding.shape(binding.spec.outputs[0])

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        spec = self.binding(inputs).spec
        starts = {name: Init("constant", value=first_value(text, name)) for name, text in spec.cell.scheduled.items()}
        options = {name: Parameter((1,), start, "statistic") for name, start in starts.items()}
        return {name: declared_parameter(spec, name) for name in spec.cell.weights} | options

    def stages(self, inputs: Sequence[Shape]) -> str:
        spec = self.binding(inputs).spec
        spec = spec._replace(training=True, requires_grad=tuple(shape.classes is None for shape in inputs))
        return printed({"each row": compile_op(OpSpec(spec, self._one_hot(inputs))).routine})

    # Fitting the equations to the inputs.

    def binding(self, inputs: Sequence[Shape]) -> Binding:
        key = tuple(inputs)
        if key not in self._bindings:
            self._bindings[key] = self._bind(key)
        return self._bindings[key]

    @cached_property
    def _bindings(self) -> dict[tuple[Shape, ...], Binding]:
        return {}

    def _axes(self) -> Mapping[str, int | str]:
        return getattr(self, "axes", None) or {}

    def _widths(self, inputs: Sequence[Shape]) -> tuple[int, ...]:
        return tuple(shape.classes or shape.width for shape in inputs)

    def _may_broadcast(self, inputs: Sequence[Shape]) -> bool:
        """Return whether an input that is one number wide may stand for that number in every column."""
        return True

    def _bind(self, inputs: tuple[Shape, ...]) -> Binding:
        definition = self.definition(len(inputs))
        cell = definition.cell.with_options(
            {name: getattr(self, name, each.value) for name, each in definition.options.items()}
        )
        if len(inputs) != len(cell.inputs):
            raise InputError(f"{cell.title} takes {len(cell.inputs)} input(s), not {len(inputs)}.", "input")
        if any((shape.classes or 0) > MOST_CLASSES for shape in inputs):
            raise InputError(f"equations can read ids of at most {MOST_CLASSES:,} classes.", "input")
        own = _own_inputs(cell, _as_numbers(inputs))
        level = common_level(own)
        image = _image_size(inputs, bool(cell.attends))
        for name, shape in zip(cell.inputs, inputs, strict=True):
            if name in cell.attends:
                check_attended(name, shape, level, name in definition.batch_inputs)
        check_same_rows(dict(zip(cell.inputs, inputs, strict=True)), cell.rows_of)
        errors = []
        widths = self._widths(inputs)
        for size, each in self._readings(cell, inputs):
            try:
                return Binding(self._fitted(each, size, inputs), widths, level, image)
            except InputError as error:
                errors.append(error)
        raise errors[0]

    def _readings(self, cell: Cell, inputs: Sequence[Shape]) -> Iterator[tuple[int, Cell]]:
        """Yield each `size` and each reading of the inputs' axes to try, the plainest first."""
        widths = dict(zip(cell.inputs, self._widths(inputs), strict=True))
        sizes = [self.size] if self.size else list(widths.values())
        if not self.size:  # an input with the axes [size, n] is n times as wide
            fixed = {
                name: width for name, width in (dict(cell.axes) | dict(self._axes())).items() if isinstance(width, int)
            }
            others = [math.prod(fixed.get(axis, 1) for axis in cell.declared.get(name, ())) for name in widths]
            sizes = [max(width // max(other, 1), 1) for width, other in zip(sizes, others, strict=True)] + sizes
        numbers = {name: () for name, width in widths.items() if width == 1 and name not in cell.declared}
        for size in dict.fromkeys(sizes):
            yield size, cell
            if numbers and self._may_broadcast(inputs):
                yield size, replace(cell, declared={**cell.declared, **numbers})

    def _fitted(self, cell: Cell, size: int, inputs: Sequence[Shape]) -> CellSpec:
        output = getattr(self, "output", None) or cell.output
        widths = dict(zip(cell.inputs, self._widths(inputs), strict=True))
        named = axis_widths(size, list((dict(cell.axes) | dict(self._axes())).items()), widths)
        named |= {input_axis(name): width for name, width in widths.items()}
        spec = CellSpec(cell, Sizes(Axis(*each) for each in named.items()), (), (output,), (True,) * len(inputs))
        for name, shape in zip(cell.inputs, inputs, strict=True):
            axes = spec.axes.of_name(name)
            if spec.sizes.width(axes) != widths[name]:
                raise _misfit(cell, name, shape, axes, spec.sizes.width(axes))
        has_size = any(SIZE in (spec.axes.of(each) or ()) for each in cell.live) or cell.axes
        if self.size and not has_size and spec.output_width(output) != self.size:
            raise InputError(f"nothing in {cell.title} has the axis size, so remove `size`.", "size")
        spec.check_limits()
        return spec

    def _one_hot(self, inputs: Sequence[Shape]) -> frozenset[str]:
        binding = self.binding(inputs)
        named = zip(binding.spec.cell.inputs, inputs, binding.widths, strict=True)
        return frozenset(name for name, shape, width in named if shape.classes == width)

    # The three forms.

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        """Random numbers are at their means, as in a prediction."""
        return self._interpreted(inputs, weights, context, None)

    def _interpreted(self, inputs: Arrays, weights: Named, context: Context, counted: Array | None) -> Array:
        """Compute the rows that are real and, where `counted` is given, true in it. The others are zero."""
        binding = self.binding(context.shapes)
        one_hot = self._one_hot(context.shapes)
        spec = binding.spec
        cell = binding.spec.cell
        output = binding.spec.outputs[0]
        values = {
            name: _as_image((x[:, None] == np.arange(width)) * 1.0 if name in one_hot else x, width, binding.image)
            for name, x, width in zip(cell.inputs, inputs, binding.widths, strict=True)
        }
        names = _own_inputs(cell, cell.inputs)
        own_context = replace(context, shapes=_own_inputs(cell, _as_numbers(context.shapes)))
        own = dict(zip(names, map(_by_pixel, repeated([values[name] for name in names], own_context)), strict=True))
        layout = context.layouts[binding.level.name]
        real = np.repeat(layout.mask, math.prod(binding.image))
        rows = np.flatnonzero(real if counted is None else real & counted)
        results = [(cell.expressions[output], spec.output_axes(output))]
        interpreter = Interpreter(results, spec.axes, spec.sizes, weights, context.training)
        out = np.zeros((len(real), spec.output_width(output)))
        if cell.attends:
            sources = {
                name: (values[name], shape)
                for name, shape in zip(cell.inputs, context.shapes, strict=True)
                if name in cell.attends
            }
            for row in rows.tolist():
                given = attended_by_row(sources, binding.level, context.layouts, row)
                out[row] = interpreter(given | {name: x[row] for name, x in own.items()})[0]
        elif len(rows):
            out[rows] = interpreter({name: x[rows] for name, x in own.items()})[0]
        return np.moveaxis(out.reshape(layout.rows, *binding.image, out.shape[1]), -1, 1)

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        return self.build_with(plan, inputs, weights, ())[0]

    def build_with(
        self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight], others: Sequence[str]
    ) -> list[Value]:
        binding = self.binding(plan.shapes)
        definition = self.definition(len(inputs))
        cell = binding.spec.cell
        level = plan.level(binding.level)
        pixels = math.prod(binding.image)
        shapes = dict(zip(cell.inputs, plan.shapes, strict=True))
        xs = {
            name: _build_numbers(plan, x) if shapes[name].classes else x
            for name, x in zip(cell.inputs, inputs, strict=True)
        }
        names = _own_inputs(cell, cell.inputs)
        own_plan = replace(plan, shapes=tuple(_own_inputs(cell, _as_numbers(plan.shapes))))
        xs |= zip(names, build_repeated(own_plan, [xs[name] for name in names]), strict=True)
        for name in names:
            if binding.image and len(shapes[name].dims) < 2:
                xs[name] = build_for_each_pixel(plan, xs[name], level, pixels)
        pairs = {}
        for name, first in cell.rows_of.items():
            source = plan.level(shapes[name].level)
            if name == first:
                xs[name], pairs[name] = build_pairs(plan, level, source, xs[name], name in definition.batch_inputs)
            elif name in definition.batch_inputs:
                xs[name] = build_whole_batch(plan, xs[name])

        fixed = frozenset(name for name in cell.vectors if not plan.trains or weights[name] in plan.fixed)
        trains = plan.trains and any(weight not in plan.fixed for weight in weights.values())
        flags = {}
        if trains and _may_overflow(cell):  # zero times infinity in a row of padding would reach the weights
            levels = {OWN: level} | {attended_rows(name): plan.level(shapes[name].level) for name in pairs}
            flags = {rows: _build_real_rows(plan, each) for rows, each in levels.items() if each.parent}
        flags |= self._labelled_rows(plan, inputs)

        requires_grad = tuple(x.requires_grad for x in xs.values())
        spec = binding.spec._replace(
            outputs=(*binding.spec.outputs, *others), requires_grad=requires_grad, training=plan.training
        )
        op_spec = OpSpec(spec, self._one_hot(plan.shapes), fixed, frozenset(flags), plan.draws_noise)
        run = OpRun(plan, op_spec, list(xs.values()), weights)
        run.place_on(level, pixels)
        for name, each in pairs.items():
            run.attend(name, each)
        for rows, flag in flags.items():
            run.flag(rows, flag)
        for name in cell.scheduled if plan.training else ():
            plan.whole.feed.schedules.append(functools.partial(self._follow, name, cell.scheduled[name], weights[name]))
        return run.add()

    def _labelled_rows(self, plan: NodePlan, inputs: Sequence[Value]) -> dict[str, Array]:
        """Return, for a loss, a flag for each row that counts, by the kind of row."""
        return {}

    def _follow(self, name: str, text: str, stored: Weight, clock: Clock) -> None:
        stored.data[...] = self.definition().options[name].check(name, value_at(text, clock))

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        binding = self.binding(node.shapes)
        one_hot = self._one_hot(node.shapes)
        spec = binding.spec
        cell = binding.spec.cell
        output = binding.spec.outputs[0]
        values: dict[Any, Tensor] = dict(zip(cell.inputs, inputs, strict=True))
        for name, width, shape in zip(cell.inputs, binding.widths, node.shapes, strict=True):
            if name in one_hot:
                values[name] = values[name].widened(-1)("Equal", np.arange(width))("Cast", to=FLOAT)
            if len(shape.dims) > 1:
                values[name] = values[name]("Transpose", perm=[0, 2, 3, 1])
            elif binding.image:
                values[name] = values[name].widened(1, 2)("Expand", [1, *binding.image, 1])
        names = _own_inputs(cell, cell.inputs)
        own_node = replace(node, shapes=_own_inputs(cell, node.shapes))
        values |= zip(names, own_node.repeated([values[name] for name in names], binding.level), strict=True)
        equations = OnnxEquations(node.builder, spec.axes, spec.sizes, weights)
        for name, shape in zip(cell.inputs, node.shapes, strict=True):
            if name in cell.attends:
                values["own", name] = onnx_attend(node, equations, name, values[name], shape.level, binding.level)
        expression = cell.expressions[output]
        [result] = equations([(expression, spec.output_axes(output))], values)
        if "input" not in expression.reads:  # so it may have no axis of rows yet
            result = result("Expand", values[names[0]].part(0, 1)("Shape"))
        return result("Transpose", perm=[0, 3, 1, 2]) if binding.image else result


def _own_inputs(cell: Cell, by_input: Sequence[Any]) -> list[Any]:
    """Keep the entries of the inputs that are not attended."""
    return [each for name, each in zip(cell.inputs, by_input, strict=True) if name not in cell.attends]


def _as_numbers(shapes: Sequence[Shape]) -> list[Shape]:
    return [Shape(shape.level, (shape.classes,)) if shape.classes else shape for shape in shapes]


def _image_size(inputs: Sequence[Shape], attends: bool) -> tuple[int, ...]:
    """Return the height and width of the inputs that are images. An example's vector beside them is repeated."""
    sizes = {shape.dims[1:] for shape in inputs}
    may_repeat = not attends and all(shape.level == EXAMPLE for shape in inputs)
    if len(sizes - {()} if may_repeat else sizes) > 1:
        raise InputError(f"its inputs {', '.join(map(str, inputs))} must have the same height and width.", "input")
    return max(sizes)


def _as_image(x: Array, width: int, image: tuple[int, ...]) -> Array:
    """Return `[rows, width, *image]`, with a vector repeated for each pixel."""
    own = image if x.ndim > 2 else (1,) * len(image)
    return np.broadcast_to(x.reshape(len(x), width, *own), (len(x), width, *image))


def _by_pixel(x: Array) -> Array:
    return np.moveaxis(x, 1, -1).reshape(-1, x.shape[1])


def _may_overflow(cell: Cell) -> bool:
    """Return whether the equations, or their derivatives, may not be finite on a row of zeros."""
    return bool(cell.attends) or any(each.op in FUNCTIONS and FUNCTIONS[each.op].singular for each in cell.live)


def _misfit(cell: Cell, name: str, shape: Shape, axes: Sequence[str], needed: int) -> InputError:
    if shape.classes:
        problem = f"it reads {needed} scores, but {name} has {shape.classes} classes."
        return InputError(f"{problem} Give the node before it `size: FIELD.classes`.", "input")
    problem = f"{name} {shape} must be {needed} wide"
    if name in cell.declared and tuple(axes) != (SIZE,):
        return InputError(f"{cell.title} gives {name} the axes [{', '.join(axes)}], so {problem}.", "input")
    meetings = (each for each in cell.live if any(part.name == name for part in each.arguments) and each.equation)
    place = next((f" in {cell.shown(each.equation)}" for each in meetings), "")
    return InputError(f"values that meet element by element{place} must have the same size, so {problem}.", "input")


def _build_numbers(plan: NodePlan, ids: Value) -> Value:
    numbers = plan.value(ids.rows, 1, requires_grad=False)
    plan.call_by_row(ids_as_numbers, ids.rows, numbers.data, ids.data)
    return numbers


def _build_real_rows(plan: NodePlan, level: LevelBuffers) -> Array:
    real = plan.matrix(level.rows.capacity, 1)
    plan.call_by_row(fill_ones, level.rows, real)
    plan.clear_padding(level, real)
    return real


def ids_as_numbers(work: Work, out: Array, ids: Array) -> None:
    """out: [rows, 1]; ids: [rows]."""
    for row in share(work):
        out[row, 0] = ids[row]


def fill_ones(work: Work, out: Array) -> None:
    """out: [rows, 1]."""
    for row in share(work):
        out[row, 0] = 1.0
