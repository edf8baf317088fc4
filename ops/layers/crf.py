"""A linear-chain conditional random field."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.kernels.maths import INFINITY, exp
from ops.layers.base import Arrays, Context, Loss, Named, Parameter, class_scores, log_softmax, sequences
from ops.layers.softmax import exponentiate
from ops.onnx.builder import FLOAT, INT64, Tensor
from ops.onnx.node import OnnxNode
from ops.plan.initialisers import ZERO
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.cpu import LANES
from ops.runtime.lanes import Work, add_to, columns, if_less, inline, keep, load, share, splat, store, total
from ops.runtime.program import span


@dataclass(frozen=True, kw_only=True)
class Crf(Loss, name="crf"):
    """The negative log-likelihood of a sequence's labels, with learned transitions; predicts by Viterbi decoding.

    `transitions[j, i]` scores label j after label i. Unlabelled rows are summed over. The mean is for each label.
    """

    def looks_ahead(self) -> bool:
        return True

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        level = sequences(class_scores(inputs)).level
        assert level.parent is not None
        return Shape(level.parent, (1,))

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        classes = inputs[0].width
        shapes = {"transitions": (classes, classes), "start": (classes,), "end": (classes,)}
        return {name: Parameter(shape, ZERO) for name, shape in shapes.items()}

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        out = np.zeros((len(context.layout.lengths), 1))
        for index, run in enumerate(context.layout.runs()):
            if len(scores := inputs[0][run]):
                target = inputs[1][run, None]
                allowed = np.where((target < 0) | (target == np.arange(scores.shape[1])), scores, -np.inf)
                free, gold = (_prefixes(s, weights["transitions"], weights["start"])[-1] for s in (scores, allowed))
                out[index] = np.logaddexp.reduce(free + weights["end"]) - np.logaddexp.reduce(gold + weights["end"])
        return out

    def predict(self, scores: Array, weights: Named, context: Context) -> tuple[Array, Array | None]:
        labels, marginals = np.zeros(len(scores), np.int64), np.zeros(scores.shape)
        transitions = weights["transitions"].astype(np.float64)
        for run in context.layout.runs():
            if len(own := scores[run].astype(np.float64)):
                labels[run] = _viterbi(own, transitions, weights["start"], weights["end"])
                suffixes = _prefixes(own[::-1], transitions.T, weights["end"])[::-1]
                marginals[run] = np.exp(log_softmax(_prefixes(own, transitions, weights["start"]) + suffixes - own))
        return labels, marginals

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x, target = inputs
        out = plan.output()
        level = plan.level(plan.shapes[0].level)
        transitions, start, end = (weights[name] for name in ("transitions", "start", "end"))
        moves = plan.matrix(x.width, x.width)
        plan.call(exponentiate_transitions, span(1), moves, transitions.data, cost=0)
        runs = (level.starts, level.lengths)
        cost = 4 * x.width**2
        # The prefixes over all paths, then over those that agree with the labels.
        emissions, *passes = (plan.matrix(x.rows.capacity, x.width) for _ in range(3))
        totals = np.zeros(level.runs.capacity, np.float64)
        for gold, prefixes in enumerate(passes):
            known = (x.data, target.data, moves, start.data, end.data, *runs)
            plan.call(sum_paths, level.runs, out.data, totals, emissions, prefixes, gold, *known, cost=cost)

        def backward(d_out: Array) -> None:
            sums = [plan.thread_sums(weight) for weight in (transitions, start, end)]
            d_x = plan.gradient_to_add(x)
            suffix = plan.matrix(2 * plan.threads, x.width)
            for sign, prefixes in zip((1.0, -1.0), passes, strict=True):
                plan.call(add_marginals, level.runs, d_x, *sums, d_out, sign, prefixes, suffix, moves, *runs, cost=cost)
            for weight, each in zip((transitions, start, end), sums, strict=True):
                plan.collect(weight, each)

        plan.on_backward(out, backward)
        return out

    def onnx_predict(self, node: OnnxNode, scores: Tensor, weights: Named) -> tuple[Tensor, Tensor | None]:
        rows = node.rows()
        transitions = weights["transitions"]

        def paths(reduce: str, moves: Array, start: Array, reverse: bool) -> Tensor:
            """At each row and label, the paths that lead there, without that row's own score."""

            def step(states: list[Tensor], slices: list[Tensor]) -> list[Tensor]:
                (before,) = states
                real, own = slices
                after = ((before + own).widened(-2) + moves)(reduce, [-1], keepdims=0)
                return [real("Where", after - after("ReduceMax", [-1]), before), before]

            sequences = [rows.real.widened(-1), scores]
            return node.builder.scan(step, [rows.for_each_run(start)], sequences, rows.axis, reverse)[1]

        def follow(states: list[Tensor], slices: list[Tensor]) -> list[Tensor]:
            (later,) = states
            real, best = slices
            label = (best + later)("ArgMax", axis=-1, keepdims=0)
            onward = node.builder.apply("Gather", transitions, label)
            return [real("Where", onward, later), label("Cast", to=FLOAT).widened(-1)]

        best = [rows.real.widened(-1), paths("ReduceMax", transitions, weights["start"], False) + scores]
        labels = node.builder.scan(follow, [rows.for_each_run(weights["end"])], best, rows.axis, reverse=True)[1]
        prefixes = paths("ReduceLogSumExp", transitions, weights["start"], False)
        suffixes = paths("ReduceLogSumExp", transitions.T, weights["end"], True)
        return labels("Cast", to=INT64)("Squeeze", [-1]), (prefixes + scores + suffixes)("Softmax")


def _prefixes(scores: Array, transitions: Array, start: Array) -> Array:
    """Return the log of the summed weight of all paths up to each row and label."""
    prefixes = np.empty(scores.shape)
    peaks = transitions.max(1)
    moves = np.exp(transitions - peaks[:, None])
    prefixes[0] = start + scores[0]
    with np.errstate(divide="ignore"):
        for row in range(1, len(scores)):
            peak = prefixes[row - 1].max()
            prefixes[row] = np.log(moves @ np.exp(prefixes[row - 1] - peak)) + peak + peaks + scores[row]
    return prefixes


def _viterbi(scores: Array, transitions: Array, start: Array, end: Array) -> list[int]:
    best = [start + scores[0]]
    for row in scores[1:]:
        best.append((transitions + best[-1]).max(1) + row)
    path = [int((best.pop() + end).argmax())]
    while best:
        path.append(int((transitions[path[-1]] + best.pop()).argmax()))
    return path[::-1]


# The kernels multiply probabilities, rescaled at each step, so that no step needs an exponential for each pair.


# R rows, S runs, C classes. `x`, `emissions`, `prefixes` and `d_x` are [R, C], `target` [R], `out` [S, 1], `totals`
# [S], `moves` [C, C], `start` and `end` [1, C]. Their gradients have a copy for each thread, and `suffix` two rows.


def exponentiate_transitions(work: Work, moves: Array, transitions: Array) -> None:
    """moves[i, j], up to a factor that both sums over paths share."""
    peak = -INFINITY
    for row in range(len(moves)):
        for column in range(len(moves)):
            peak = max(peak, transitions[row, column])
    for row in range(len(moves)):
        for column in columns(moves):
            store(moves, row, column, keep(exp(load(transitions, row, column) - peak), len(moves) - column, 0.0))


@inline
def rescale(matrix: Array, row: int) -> float:
    summed = splat(0.0)
    for column in columns(matrix):
        summed += load(matrix, row, column)
    for column in columns(matrix):
        store(matrix, row, column, load(matrix, row, column) / total(summed))
    return total(summed)


def sum_paths(
    work: Work, out: Array, totals: Array, emissions: Array, prefixes: Array, gold: int,
    x: Array, target: Array, moves: Array, start: Array, end: Array, starts: Array, lengths: Array,
) -> None:  # fmt: skip
    for run in share(work):
        first, last, log_total = starts[run], starts[run] + lengths[run] - 1, 0.0
        for row in range(first, last + 1):
            for column in columns(x):
                score = load(x, row, column) + (load(start, 0, column) if row == first else splat(0.0))
                store(emissions, row, column, score + load(end, 0, column) if row == last else score)
            for label in range(x.shape[1] if gold and target[row] >= 0 else 0):
                emissions[row, label] = emissions[row, label] if label == target[row] else -INFINITY
            log_total += exponentiate(emissions, emissions, row)[0]
            for column in columns(x):
                reached = splat(row == first)
                for label in range(x.shape[1] if row > first else 0):
                    reached += load(moves, label, column) * prefixes[row - 1, label]
                store(prefixes, row, column, reached * load(emissions, row, column))
            log_total += math.log(rescale(prefixes, row))
        if gold:
            out[run, 0] = totals[run] - log_total
        totals[run] = log_total


def add_marginals(
    work: Work, d_x: Array, d_moves: Array, d_start: Array, d_end: Array, d_out: Array, sign: float,
    prefixes: Array, suffix: Array, moves: Array, starts: Array, lengths: Array,
) -> None:  # fmt: skip
    """Walks back with each row's marginals: those of a pair are the later one's, shared out by the prefixes."""
    classes, marginal, ratio = d_x.shape[1], 2 * work.slot, 2 * work.slot + 1
    for run in share(work):
        first, last, scale = starts[run], starts[run] + lengths[run] - 1, sign * d_out[run, 0]
        for row in range(last, first - 1, -1):
            for column in columns(d_x):
                chance = load(prefixes, row, column) if row == last else load(suffix, marginal, column)
                add_to(d_x, row, column, chance * scale)
                add_to(d_end, work.slot, column, chance * (scale * (row == last)))
                add_to(d_start, work.slot, column, chance * (scale * (row == first)))
                reached = splat(0.0)
                for label in range(classes if row > first else 0):
                    reached += load(moves, label, column) * prefixes[row - 1, label]
                store(suffix, ratio, column, if_less(0.0, reached, chance / reached, 0.0))
            for label in range(classes if row > first else 0):
                summed, before = splat(0.0), prefixes[row - 1, label]
                for column in range(0, classes if before else 0, LANES):
                    pair = load(moves, label, column) * before * load(suffix, ratio, column)
                    add_to(d_moves, work.slot * classes + label, column, pair * scale)
                    summed += pair
                suffix[marginal, label] = total(summed)
