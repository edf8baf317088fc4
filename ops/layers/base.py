"""The contract of an op. Its dataclass fields are its YAML options."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, get_args

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.base.registry import Registry
from ops.cells.scalars import first_value, value_at
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode
from ops.plan.initialisers import Initialiser
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Clock, Layout, Shape
from ops.plan.value import Value
from ops.plan.weights import Weight

OPS: Registry[Op] = Registry()
Arrays = Sequence[Array]
Named = Mapping[str, Array]
FinalRow = Literal["last", "first", "ends", "root"]  # as the modes of `pool`
PredictionKind = Literal["classes", "flags", "numbers", "sequences", "trees"]  # flags are columns of 0 or 1
PREDICTED = "predicted"  # the named output of a loss that computes its prediction
FINAL_ROWS: dict[str, FinalRow] = {f"<{row}>": row for row in get_args(FinalRow)}


def option(doc: str, **arguments: Any) -> Any:
    """Return a dataclass field with its sentence for the manual."""
    return field(metadata={"doc": doc}, **arguments)


def headline_option(doc: str, **arguments: Any) -> Any:
    """Return an `option` that a picture of the graph shows by its value alone."""
    return field(metadata={"doc": doc, "headline": True}, **arguments)


def option_by_class(doc: str) -> Any:
    """Return a dataclass field for an option with one number per class. YAML may give it as a mapping from labels."""
    return field(metadata={"doc": doc, "by_class": True}, default=None)


def option_with_nodes(doc: str, words: Sequence[str], default: Any) -> Any:
    """Return a dataclass field for an option that names other nodes, as one string or as a mapping's values.

    A string that is in `words` is a keyword, and not a node. The graph appends the named nodes to the op's inputs, in
    the order of their keys, and replaces each name with one of `FINAL_ROWS`.
    """
    return field(metadata={"doc": doc, "words": (*words, *FINAL_ROWS)}, default=default)


@dataclass(frozen=True)
class Parameter:
    """The declaration of one of an op's weights: its shape, its initialiser, and how training treats it."""

    shape: tuple[int, ...]  # as in PyTorch
    init: Initialiser
    # A table is read by row. A statistic is stored with the weights, but no optimiser changes it.
    kind: Literal["weight", "table", "statistic"] = "weight"
    frozen: bool = False
    decays: bool = True  # whether weight decay applies

    @property
    def trainable(self) -> bool:
        return not self.frozen and self.kind != "statistic"


@dataclass(frozen=True)
class Context:
    """What an op's NumPy implementation is told beside its arrays: their shapes and layouts, and the mode."""

    shapes: Sequence[Shape]  # of the inputs
    layouts: Mapping[str, Layout]
    training: bool = False
    seed: int = 0  # with the step, all that an op's random numbers may depend on, so that a resumed run repeats them
    step: int = 0

    @property
    def layout(self) -> Layout:
        """The layout of the first input's rows."""
        return self.layouts[self.shapes[0].level.name]


@dataclass(frozen=True, kw_only=True)
class Op:
    """The base class of every op. Subclass it with `name=` to register an op under that name.

    An op holds only its options. `infer` and `parameters` give its shapes, `reference` defines its result, and `build`
    adds its kernels to a plan. Optional behaviour is declared by the protocols in `ops.layers.abilities`.

    For a bad option or input shape, raise `InputError` with the option's name as its key.
    """

    name: ClassVar[str]
    arity: ClassVar[tuple[int, int | None]] = (1, 1)  # the fewest and most inputs, a loss's target included
    mixes_examples: ClassVar[bool] = False  # in training, an example's result depends on the batch or is random
    normalises_batch: ClassVar[bool] = False  # in training, the op uses statistics of the batches of all ranks
    attends_batch: ClassVar[bool] = False  # even in evaluation, an example's result depends on the rest of the batch

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            cls.name = name
            OPS.add(name, cls)

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        """Return the output's shape. The default is the shape of the first input, which must hold numbers, not ids."""
        return numbers(inputs[0])

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        """Return the declarations of the op's weights, by name, for inputs of these shapes."""
        return {}

    def looks_ahead(self) -> bool:
        """Return whether the op needs each sequence whole, so that it can't be given one window after another.

        That is so if a row's output depends on later rows, or on earlier rows that the op can't carry as state.
        """
        return False

    def carries(self) -> Literal["nothing", "fixed", "growing"]:
        """Return what state the op carries from one window of a sequence to the next.

        An RNN's state is `fixed` in size. The keys and values of attention with no window are `growing`.
        """
        return "nothing"

    def reads_tree(self) -> bool:
        """Return whether the op needs tree structure: the parent of each row of its last input."""
        return False

    def reference(self, inputs: Sequence[Array], weights: Mapping[str, Array], context: Context) -> Array:
        """Compute the output in plain float64 NumPy, as the definition that the kernels are tested against.

        Padding rows may hold anything.
        """
        raise NotImplementedError

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        """Add the forward kernel calls to the plan, and register the backward ones with `plan.on_backward`."""
        raise NotImplementedError

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        """Add the ONNX operators that compute the op in evaluation mode, and return their output."""
        raise InputError("its op has no ONNX form.")


@dataclass(frozen=True, kw_only=True)
class Loss(Op):
    """An op that gives one loss for each row. Training minimises the mean of those losses.

    By default a loss has two inputs: the model's scores, and the target.
    """

    arity = (2, 2)
    plain_target: ClassVar[bool] = False  # the target must reach the loss without being standardised
    independent_classes: ClassVar[bool] = False  # each row's class is a draw from the softmax of its scores alone
    has_own_prediction: ClassVar[bool] = False  # `predict` is given the output PREDICTED, in place of the first input
    has_target: ClassVar[bool] = True  # if there is a target, it is the last input
    weight: float | str = option(
        "This loss's share of the training objective: a number, or an expression of `step`, `epoch` and `progress`.",
        default=1.0,
    )
    reconstructs: bool = option("The model may read the target, as an autoencoder does.", default=False)

    def __post_init__(self) -> None:
        if not 0 <= first_value(self.weight, "weight") < 1e30:
            raise InputError("a loss's weight must be a finite number, 0 or more.", "weight")

    def weight_at(self, clock: Clock | None) -> float:
        """Return the weight of this loss in the objective at one step. With no clock, return `reported_weight`."""
        if clock is None:
            return self.reported_weight
        weight = value_at(self.weight, clock)
        if not 0 <= weight < 1e30:
            raise InputError(
                f"the loss weight `{self.weight}` is {weight:g} at step {clock.step}. Keep it at 0 or more."
            )
        return weight

    @cached_property
    def reported_weight(self) -> float:
        """The weight of this loss in reported totals. It is constant, so that the totals of all steps compare.

        It is the value that the option `weight` converges to, or 1 if that option doesn't converge.
        """
        late, later = (value_at(self.weight, Clock(far, far, 1)) for far in (1_000_000_007, 3_141_592_653))
        return later if 0 <= later < 1e30 and math.isclose(late, later, rel_tol=1e-4, abs_tol=1e-4) else 1.0

    def row_counts(self, target: Array) -> Array:
        """Return how much each row of the target adds to the denominator of the mean loss. An unlabelled row adds 0."""
        return labelled(target).reshape(len(target), -1).sum(1) if target.ndim > 2 else labelled(target)

    def count(self, target: Array) -> float:
        """Return the denominator of the mean loss for this target."""
        return float(self.row_counts(target).sum())

    def target_range(self) -> tuple[float, float]:
        """Return the lowest and the highest value that a target may have."""
        return -math.inf, math.inf

    def quantile_levels(self) -> Sequence[float]:
        """Return the quantiles that the scores estimate. Only a quantile loss has any."""
        return ()

    def is_likelihood(self) -> bool:
        """Return whether the loss is exactly the target's negative log-likelihood, with nothing weighted or added."""
        return False

    def makes_predictions(self, inputs: Sequence[Shape]) -> bool:
        """Return whether this loss defines a prediction of its target, and so has other metrics than the loss."""
        return True

    def predicts(self, inputs: Sequence[Shape]) -> PredictionKind:
        """Return the kind of prediction that this loss makes, which decides the metrics that apply."""
        return "numbers" if inputs[-1].classes is None else "classes"

    def predict(self, scores: Array, weights: Mapping[str, Array], context: Context) -> tuple[Array, Array | None]:
        """Return each row's predicted class or numbers, and each class's probability, or None if there are none."""
        raise NotImplementedError

    def onnx_predict(self, node: OnnxNode, scores: Tensor, weights: Named) -> tuple[Tensor, Tensor | None]:
        """Add the ONNX operators that compute the results of `predict`, and return their outputs."""
        raise InputError("its op has no ONNX form.")


def labelled(target: Array) -> Array:
    """Return whether each row, or each pixel of an image, has a target."""
    return target >= 0 if target.ndim == 1 else np.isnan(target).sum(1) == 0


def class_scores(inputs: Sequence[Shape]) -> Shape:
    """Return the scores, after checking that they suit a target of classes."""
    scores, target = aligned_scores(inputs), inputs[1]
    if target.classes is None:
        raise InputError(f"its target {target} must hold classes. For numbers, use the op mse.", "target")
    if scores.width != target.classes:
        hint = "Give the node before it `size: FIELD.classes`."
        raise InputError(
            f"it reads {scores.width} scores, but its target has {target.classes} classes. {hint}", "input"
        )
    return scores


def aligned_scores(inputs: Sequence[Shape]) -> Shape:
    scores, target = vectors(inputs[0]), inputs[1]
    if scores.level != target.level:
        hint = " Put a pool before it." if scores.level.parent == target.level else ""
        raise InputError(f"its input {scores} and its target {target} have different rows.{hint}", "target")
    return scores


def numbers(shape: Shape) -> Shape:
    if shape.classes is not None:
        raise InputError(f"it needs numbers, but its input {shape} holds ids. Put an embedding between them.", "input")
    return shape


def vectors(shape: Shape) -> Shape:
    if len(numbers(shape).dims) != 1:
        raise InputError(f"it needs vectors, but its input {shape} is an image. Put a flatten between them.", "input")
    return shape


def images(shape: Shape) -> Shape:
    if len(numbers(shape).dims) != 3 or shape.level.parent is not None:
        raise InputError(f"it needs one image for each example, as channels x height x width, not {shape}.", "input")
    return shape


def sequences(shape: Shape) -> Shape:
    if vectors(shape).level.parent is None:
        raise InputError(f"it needs a sequence, but its input {shape} has one row for each example.", "input")
    return shape


def at_least(op: Op, minimum: int, *options: str) -> None:
    for name in options:
        if (value := getattr(op, name)) is not None and value < minimum:
            raise InputError(f"{name} must be at least {minimum}, not {value}.", name)


def log_softmax(scores: Array) -> Array:
    shifted = scores - scores.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
