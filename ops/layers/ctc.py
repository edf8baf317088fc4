"""Connectionist temporal classification: a loss for a target that is shorter than its scores, and not aligned."""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.base import Arrays, Context, Loss, Named, log_softmax, sequences
from ops.layers.softmax import exponentiate
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.buffers import require_memory
from ops.runtime.lanes import Work, add_to, columns, inline, keep, load, share

NEVER = -1e300  # the log of no chance: finite, so that a difference of two is no NaN


@dataclass(frozen=True, kw_only=True)
class Ctc(Loss, name="ctc"):
    """The negative log-probability of a target, summed over its alignments with the scores (Graves et al. 2006).

    The last class is the blank, and is skipped in the target. A target that needs more rows than its scores have adds
    no loss. The mean is for each row of the target.
    """

    def looks_ahead(self) -> bool:
        return True

    def predicts(self, inputs: Sequence[Shape]) -> Literal["sequences"]:
        return "sequences"

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        scores, target = sequences(inputs[0]), inputs[1]
        if target.classes is None or target.level.parent != scores.level.parent or target.level == scores.level:
            raise InputError(f"its target {target} must be a field of type sequence, with its own rows.", "target")
        if scores.width != target.classes:
            hint = "Give the node before it `size: FIELD.classes`."
            raise InputError(f"it reads {scores.width} scores for {target.classes} classes. {hint}", "input")
        assert scores.level.parent is not None
        return Shape(scores.level.parent, (1,))

    def rows_needed(self, target: Array, offsets: Array, classes: int) -> Array:
        kept = np.flatnonzero((target >= 0) & (target < classes - 1))
        owners = np.searchsorted(offsets, kept, "right") - 1
        doubled = (np.diff(target[kept].astype(np.int64)) == 0) & (np.diff(owners) == 0)  # a blank must part them
        return np.bincount(np.concatenate([owners, owners[1:][doubled]]), minlength=len(offsets) - 1)

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        scores, target = inputs
        out = np.zeros((len(context.layout.lengths), 1))
        pairs = zip(context.layout.runs(), context.layouts[context.shapes[1].level.name].runs(), strict=True)
        for index, (rows, own) in enumerate(pairs):
            labels = [label for label in target[own].tolist() if 0 <= label < scores.shape[1] - 1]
            chance = _log_probability(log_softmax(scores[rows]), labels)
            out[index] = 0 if chance == -np.inf else -chance
        return out

    def transcribe(self, scores: Array, beam: int) -> list[tuple[list[int], float]]:
        chances = log_softmax(scores.astype(np.float64))
        blank = scores.shape[1] - 1
        if beam > 1:
            return _prefix_beam(chances, beam)
        path = chances.argmax(1)
        labels = path[(path != blank) & (np.diff(path, prepend=-1) != 0)].tolist()
        return [(labels, _log_probability(chances, labels))]

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x, target = inputs
        out = plan.output()
        frames, labels = (plan.level(shape.level) for shape in plan.shapes)
        powers, sums = plan.matrix(x.rows.capacity, x.width), plan.matrix(x.rows.capacity, 1)
        log_sums = np.zeros(x.rows.capacity)
        plan.call(normalise_rows, x.rows, powers, sums, log_sums, x.data, cost=100 + x.width)
        # One sequence's table at a time, for each thread. Only the part that a sequence needs is ever touched.
        states = 2 * labels.rows.capacity + 1
        cells = (x.rows.capacity + 2) * states if plan.training else 2 * states
        table = _lazy_table(plan.threads, cells)
        path = plan.integers(plan.threads, states)
        runs = (frames.starts, frames.lengths, labels.starts, labels.lengths)
        known = (table, path, x.data, log_sums, target.data, *runs)
        plan.call(sum_alignments, frames.runs, out.data, *known, cost=5000)

        def backward(d_out: Array) -> None:
            whole = table if plan.training else _lazy_table(plan.threads, (x.rows.capacity + 2) * states)
            d_x = plan.gradient_to_add(x)
            plan.call(add_occupancies, frames.runs, d_x, d_out, powers, sums, whole, *known[1:], cost=15000)

        plan.on_backward(out, backward)
        return out


def _lazy_table(threads: int, cells: int) -> Array:
    require_memory(8 * threads * cells, "the alignments of one batch", "Lower batching.size.", "batching.size")
    return np.zeros((threads, cells))


def _log_probability(chances: Array, labels: Sequence[int]) -> float:
    path = np.full(2 * len(labels) + 1, chances.shape[1] - 1)
    path[1::2] = labels
    skips = np.flatnonzero(path[2:] != path[:-2])
    reached = np.where(np.arange(len(path)) == 0, 0.0, -np.inf)
    for row in chances:
        before = reached.copy()
        reached[1:] = np.logaddexp(before[1:], before[:-1])
        reached[skips + 2] = np.logaddexp(reached[skips + 2], before[skips])
        reached += row[path]
    return float(np.logaddexp.reduce(reached[-2:]))


def _prefix_beam(chances: Array, width: int) -> list[tuple[list[int], float]]:
    """Hannun et al. 2014. A prefix has two sums: of the alignments that end in a blank, and of the others."""
    blank = chances.shape[1] - 1
    prefixes: dict[tuple[int, ...], list[float]] = {(): [0.0, NEVER]}
    for row, likeliest in zip(chances.tolist(), np.argsort(-chances[:, :-1])[:, : width + 1].tolist(), strict=True):
        grown: dict[tuple[int, ...], list[float]] = defaultdict(lambda: [NEVER, NEVER])
        # No other label can make a new prefix that is kept. Those that lead to a kept one add to its sum.
        labels = {*likeliest, *(prefix[-1] for prefix in prefixes if prefix)}
        for prefix, (closed, unclosed) in prefixes.items():
            either = log_add(closed, unclosed)
            own = grown[prefix]
            own[0] = either + row[blank]
            if prefix:
                own[1] = log_add(own[1], unclosed + row[prefix[-1]])
            for label in labels:
                longer = grown[(*prefix, label)]
                longer[1] = log_add(longer[1], (closed if prefix[-1:] == (label,) else either) + row[label])
        prefixes = dict(heapq.nlargest(width, grown.items(), key=lambda item: log_add(*item[1])))
    found = [(list(prefix), log_add(*sums)) for prefix, sums in prefixes.items()]
    return [each for each in found if each[1] > NEVER / 2]


@inline
def log_add(a: float, b: float) -> float:
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))


# `x` and `powers` are [R, C], `sums` [R, 1] and `log_sums` [R]. A thread's row of `path` holds the S states of one
# target: its labels, between blanks. Its row of `table` holds rows of S: the log-probability of reaching each state.


def normalise_rows(work: Work, powers: Array, sums: Array, log_sums: Array, x: Array) -> None:
    for row in share(work):
        peak, sums[row, 0] = exponentiate(powers, x, row)
        log_sums[row] = peak + math.log(np.float64(sums[row, 0]))


@inline
def lay_path(path: Array, own: int, target: Array, start: int, length: int, blank: int) -> int:
    path[own, 0], states = blank, 1
    for row in range(start, start + length):
        if 0 <= target[row] < blank:
            path[own, states], path[own, states + 1] = target[row], blank
            states += 2
    return states


@inline
def reach(
    table: Array, path: Array, own: int, states: int, x: Array, log_sums: Array, start: int, length: int, kept: int
) -> float:
    """Return the log-probability of the target. Step t fills the row `(t + 1) % kept` of the table."""
    for state in range(states):
        table[own, state] = NEVER if state else 0.0
    for step in range(length):
        before, now = step % kept * states, (step + 1) % kept * states
        for state in range(states):
            total = table[own, before + state]
            if state:
                total = log_add(total, table[own, before + state - 1])
            if state > 1 and path[own, state] != path[own, state - 2]:
                total = log_add(total, table[own, before + state - 2])
            table[own, now + state] = total + x[start + step, path[own, state]] - log_sums[start + step]
    last = length % kept * states + states - 1
    return log_add(table[own, last], table[own, last - 1] if states > 1 else NEVER)


def sum_alignments(
    work: Work, out: Array, table: Array, path: Array, x: Array, log_sums: Array, target: Array,
    starts: Array, lengths: Array, target_starts: Array, target_lengths: Array,
) -> None:  # fmt: skip
    for run in share(work):
        states = lay_path(path, work.part, target, target_starts[run], target_lengths[run], x.shape[1] - 1)
        total = reach(table, path, work.part, states, x, log_sums, starts[run], lengths[run], 2)
        out[run, 0] = 0.0 if total < NEVER / 2 else -total


def add_occupancies(
    work: Work, d_x: Array, d_out: Array, powers: Array, sums: Array, table: Array, path: Array, x: Array,
    log_sums: Array, target: Array, starts: Array, lengths: Array, target_starts: Array, target_lengths: Array,
) -> None:  # fmt: skip
    """The table is filled again. Its first row then holds the log-probability of finishing from each state."""
    own = work.part
    for run in share(work):
        states = lay_path(path, own, target, target_starts[run], target_lengths[run], x.shape[1] - 1)
        total = reach(table, path, own, states, x, log_sums, starts[run], lengths[run], lengths[run] + 1)
        for state in range(states):
            table[own, state] = 0.0 if state >= states - 2 else NEVER
        for step in range(-1 if total < NEVER / 2 else lengths[run] - 1, -1, -1):
            row = starts[run] + step
            for column in columns(d_x):
                change = load(powers, row, column) * (d_out[run, 0] / sums[row, 0])
                add_to(d_x, row, column, keep(change, d_x.shape[1] - column, 0.0))
            for state in range(states):
                occupancy = math.exp(table[own, (step + 1) * states + state] + table[own, state] - total)
                d_x[row, path[own, state]] -= d_out[run, 0] * occupancy
                table[own, state] += x[row, path[own, state]] - log_sums[row]
            for state in range(states - 1):
                table[own, state] = log_add(table[own, state], table[own, state + 1])
                if state + 2 < states and path[own, state] != path[own, state + 2]:
                    table[own, state] = log_add(table[own, state], table[own, state + 2])
