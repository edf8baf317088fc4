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
from ops.cells.cell import Cell
from ops.cells.scalars import first_value, value_at
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode
from ops.plan.initialisers import Initialiser
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Clock, Layout, Level, Shape
from ops.plan.value import Value
from ops.plan.weights import Weight

OPS: Registry[Op] = Registry()
Arrays = Sequence[Array]
Named = Mapping[str, Array]
FinalRow = Literal["last", "first", "ends", "root"]  # as the modes of `pool`
PredictionKind = Literal["classes", "flags", "numbers", "sequences", "trees"]  # flags are columns of 0 or 1
FINAL_ROWS: dict[str, FinalRow] = {f"<{row}>": row for row in get_args(FinalRow)}


def option(doc: str, **arguments: Any) -> Any:
    """A dataclass field with the sentence that the reference manual shows for it."""
    return field(metadata={"doc": doc}, **arguments)


def option_by_class(doc: str) -> Any:
    """A number for each of the target's classes, which YAML may also give as a mapping from labels."""
    return field(metadata={"doc": doc, "by_class": True}, default=None)


def option_with_nodes(doc: str, words: Sequence[str], default: Any) -> Any:
    """One whose text, or whose mapping's texts, name nodes unless they are `words`.

    The graph adds those nodes to the inputs, in the order of their keys, and puts one of `FINAL_ROWS` in each's place.
    """
    return field(metadata={"doc": doc, "words": (*words, *FINAL_ROWS)}, default=default)


@dataclass(frozen=True)
class Parameter:
    shape: tuple[int, ...]  # as in PyTorch
    init: Initialiser
    # A table is read by row. A statistic is stored with the weights, but no optimiser changes it.
    kind: Literal["weight", "table", "statistic"] = "weight"
    frozen: bool = False
    decays: bool = True  # whether weight decay applies to it

    @property
    def trainable(self) -> bool:
        return not self.frozen and self.kind != "statistic"


@dataclass(frozen=True)
class Context:
    """What a NumPy implementation knows beside its arrays."""

    shapes: Sequence[Shape]  # of the inputs
    layouts: Mapping[str, Layout]
    training: bool = False
    seed: int = 0  # with the step, all that an op's random numbers may depend on, so that a resumed run repeats them
    step: int = 0

    @property
    def layout(self) -> Layout:
        """The first input's rows."""
        return self.layouts[self.shapes[0].level.name]


@dataclass(frozen=True, kw_only=True)
class Op:
    """Subclass with `name=` to register an op. Bad options and shapes raise `InputError`, keyed by the option."""

    name: ClassVar[str]
    arity: ClassVar[tuple[int, int | None]] = (1, 1)  # the fewest and most inputs, a loss's target included
    mixes_examples: ClassVar[bool] = False  # in training, an example's result depends on the batch or on chance
    normalises_batch: ClassVar[bool] = False  # in training, it uses statistics of all the rows of a batch
    joins_ranks: ClassVar[bool] = False  # those statistics take in the rows of every process
    attends_batch: ClassVar[bool] = False  # even in evaluation, an example's result depends on the rest of the batch
    sees_padding: ClassVar[bool] = False  # it is handed padding rows, and must itself keep them out of its results
    weights_by_output: ClassVar[bool] = False  # row i of each weight serves output i alone, so rows can be reordered

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            cls.name = name
            OPS.add(name, cls)

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        """The output's shape."""
        return numbers(inputs[0])

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        return {}

    def looks_ahead(self) -> bool:
        """Whether it is not causal: a row's output depends on later rows, or on earlier ones that it can't carry."""
        return False

    def carries(self) -> Literal["nothing", "fixed", "growing"]:
        """The state that it takes from one piece of a sequence to the next, and whether that grows with the rows."""
        return "nothing"

    def longest(self) -> tuple[int, str] | None:
        """The most rows that a sequence may have, with the option that sets it."""
        return None

    def named_outputs(self) -> Mapping[str, Op]:
        """What else it computes, each as the op that gives that instead. `NODE.NAME` is then a path."""
        return {}

    def final_row(self) -> FinalRow:
        """The row of a sequence's outputs that has seen all of it."""
        return "last"

    def reads_tree(self) -> bool:
        """Whether it needs the parents of its last input's rows."""
        return False

    def most_children(self) -> int | None:
        """The limit, where it reads a tree."""
        return None

    def fewest_children(self) -> int:
        """Of a node that has any, where it reads a tree."""
        return 1

    def follows_transitions(self) -> bool:
        """Whether it must take a tree's nodes one at a time, in the order that SHIFT and REDUCE make them."""
        return False

    def parser(self) -> Op | None:
        """If it gives the scores of transitions: the op that takes its own, and gives the one that it took at each row.

        That op has the same inputs and weights. Of each tree it reads only the size, which must be a binary tree's.
        """
        return None

    def equations(self) -> Cell | None:
        """The cell that it runs."""
        return None

    def attended(self, inputs: Sequence[Shape]) -> list[Level]:
        """Return the levels whose rows it pairs with each of its own in the same run."""
        return []

    def stacking(self) -> tuple[Literal["forward", "backward", "both"], int] | None:
        """For pictures: its direction and layers, if it runs a cell along a sequence."""
        return None

    def headline(self) -> Sequence[str]:
        """For pictures: the options that say what it is, shown by value alone."""
        return ()

    def attention_maps(self, inputs: Sequence[Array], weights: Mapping[str, Array], context: Context) -> list[Array]:
        """For pictures: each sequence's `[heads, rows, source rows]` shares of attention, if it has any."""
        return []

    def input_names(self, count: int) -> Sequence[str]:
        """For pictures: what its options call its inputs, where they tell them apart."""
        return ()

    def stages(self, inputs: Sequence[Shape]) -> str:
        """What the cell compiler made of it, for people to read."""
        return ""

    def vectors_file(self) -> str | None:
        """The file of word vectors that its table starts from."""
        return None

    def restarted(self) -> Op:
        """Without the options that only say how weights start, for when they come from a checkpoint."""
        return self

    def reference(self, inputs: Sequence[Array], weights: Mapping[str, Array], context: Context) -> Array:
        """The output in plain float64 NumPy. Padding rows may hold anything."""
        raise NotImplementedError

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        """Add the forward kernel calls to the plan, and register the backward ones with `plan.on_backward`."""
        raise NotImplementedError

    def build_with(
        self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight], others: Sequence[str]
    ) -> list[Value]:
        """Its output, and then these of its `named_outputs`."""
        return [self.build(plan, inputs, weights)]

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        """The output in evaluation, as ONNX operators."""
        raise InputError("its op has no ONNX form.")


@dataclass(frozen=True, kw_only=True)
class Loss(Op):
    """Reads scores and a `target`, and gives one loss for each row."""

    arity = (2, 2)
    plain_target: ClassVar[bool] = False  # its target must not be standardised
    independent_classes: ClassVar[bool] = False  # each row's class is a draw from the softmax of its scores alone
    predicts_apart: ClassVar[bool] = False  # `predict` takes its named output `prediction`, and not its first input
    has_target: ClassVar[bool] = True  # it is then the last input
    weight: float | str = option(
        "This loss's share of the training objective: a number, or an expression of `step`, `epoch` and `progress`.",
        default=1.0,
    )
    reconstructs: bool = option("The model may read the target, as an autoencoder does.", default=False)

    def __post_init__(self) -> None:
        if not 0 <= first_value(self.weight, "weight") < 1e30:
            raise InputError("a loss's weight must be a finite number, 0 or more.", "weight")

    def weight_at(self, clock: Clock | None) -> float:
        """Return this loss's share of the objective in one step. With no clock, it is the reported weight."""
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
        """The share in reported losses. It is fixed, so that they compare: the value that `weight` settles at, or 1."""
        late, later = (value_at(self.weight, Clock(far, far, 1)) for far in (1_000_000_007, 3_141_592_653))
        return later if 0 <= later < 1e30 and math.isclose(late, later, rel_tol=1e-4, abs_tol=1e-4) else 1.0

    def row_counts(self, target: Array) -> Array:
        """Return what each row of a target adds to the number that the summed loss is divided by."""
        return labelled(target)

    def count(self, target: Array) -> float:
        return float(self.row_counts(target).sum())

    def prediction_inputs(self, count: int) -> Sequence[int]:
        """Return the places of the inputs that its predictions need."""
        return [0]

    def target_range(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def quantile_levels(self) -> Sequence[float]:
        """Those that its scores estimate."""
        return ()

    def is_likelihood(self) -> bool:
        """Whether its mean is the mean negative log-probability of the targets, with nothing weighted or added."""
        return False

    def makes_predictions(self, inputs: Sequence[Shape]) -> bool:
        """Return whether it predicts its target, and so has metrics beside the loss."""
        return True

    def predicts(self, inputs: Sequence[Shape]) -> PredictionKind:
        """Return what a prediction is, which decides its metrics."""
        return "numbers" if inputs[-1].classes is None else "classes"

    def predict(self, scores: Array, weights: Mapping[str, Array], context: Context) -> tuple[Array, Array | None]:
        """For each row of scores, the predicted class or numbers, and the probability of each class or None."""
        raise NotImplementedError

    def onnx_predict(self, node: OnnxNode, scores: Tensor, weights: Named) -> tuple[Tensor, Tensor | None]:
        """`predict`, as ONNX operators."""
        raise InputError("its op has no ONNX form.")

    def transcribe(self, scores: Array, beam: int) -> list[tuple[list[int], float]]:
        """If it predicts sequences: up to `beam` of them for one sequence of scores, each with its log-probability."""
        raise NotImplementedError

    def rows_needed(self, target: Array, offsets: Array, classes: int) -> Array:
        """If it predicts sequences: for each target, the fewest rows of scores that it can be aligned with."""
        raise NotImplementedError


def labelled(target: Array) -> Array:
    """For each row, whether it has a target."""
    return target >= 0 if target.ndim == 1 else np.isnan(target).sum(1) == 0


def class_scores(inputs: Sequence[Shape]) -> Shape:
    """The scores, after checking that they suit a target of classes."""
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
