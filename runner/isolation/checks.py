"""The checks of `task=isolate`. `check(case)` runs them all."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ops.base.arrays import Array
from ops.layers.numpy_op import InNumpy
from ops.plan.structure import EXAMPLE
from ops.plan.trees import post_order
from runner.isolation import rows
from runner.isolation.case import Case, Kernels, Outputs, label_gradients
from runner.isolation.equations import with_stopped_values_held
from runner.isolation.gradients import compare_gradients, gradient_floor

CHECKS = ("shape", "finite", "reference", "gradient", "batching", "padding", "expected")
VALUE_FLOOR = 0.1  # a loss near zero is the difference of two large numbers, and has their rounding
MOST_SINGLE_EXAMPLES = 4


@dataclass(frozen=True)
class Finding:
    passed: bool
    error: float | None = None
    reason: str = ""


@dataclass
class Report:
    path: str
    op: str
    findings: dict[str, Finding] = field(default_factory=dict)  # by check; one that doesn't apply is absent
    kernels: list[str] = field(default_factory=list)  # every kernel that ran

    @property
    def failures(self) -> list[str]:
        return [
            f"node {self.path!r} ({self.op}) fails the {name} check: {finding.reason}"
            for name, finding in self.findings.items()
            if not finding.passed
        ]


def check(case: Case, threads: int = 1, seed: int = 0) -> Report:
    checker = _Checker(case, threads, seed)
    report = Report(case.node.path, case.node.op.name)
    for name in CHECKS:
        if finding := _worst(getattr(checker, name)):
            report.findings[name] = finding
            if not finding.passed and name in ("shape", "finite"):
                break  # the others would only repeat it
    report.kernels = sorted(checker.ran)
    return report


def _worst(findings: Callable[[], Iterator[Finding]]) -> Finding | None:
    try:
        return max(findings(), key=lambda finding: (not finding.passed, finding.error or 0), default=None)
    except Exception as error:  # a plug-in's code may raise anything, and the other nodes still get their turn
        return Finding(False, None, f"it raised {type(error).__name__}: {error}")


class _Checker:
    def __init__(self, case: Case, threads: int, seed: int) -> None:
        self.case = case
        self.kernels = Kernels(case, threads)
        self.rng = np.random.default_rng([seed, 1])
        self.output_level = case.node.shape.level.name
        random = self.rng.standard_normal(case.output_size).astype(np.float32)
        self.output_gradient = random if case.output_gradient is None else case.output_gradient
        self.outputs: dict[bool, Outputs] = {}  # by whether it is in training mode
        self.ran: set[str] = set()

    def shape(self) -> Iterator[Finding]:
        case = self.case
        for training in self._modes():
            outputs = self.outputs[training] = self.kernels.run(case.batch, self.output_gradient, training)
            self.ran.update(name for names in self.kernels.network.kernels().values() for name in names)
            expected = {"the output": case.output_size} | {
                name: array.shape for name, array in label_gradients(case.batch.values, case.weights).items()
            }
            for name, array in outputs.named().items():
                reason = f"{name} has the shape {list(array.shape)}, not {list(expected[name])}."
                yield Finding(array.shape == expected[name], None, reason)

    def _modes(self) -> list[bool]:
        """Training mode too, unless it draws random numbers, which no reference or other batch could match."""
        batch = self.case.batch
        run = self.kernels.forward
        if self.case.node.op.mixes_examples:
            first = run(batch, True, 0)
            if not all(np.array_equal(first, run(batch, True, step), equal_nan=True) for step in range(1, 5)):
                return [False]
        return [False, True]

    def finite(self) -> Iterator[Finding]:
        for outputs in self.outputs.values():
            for name, array in outputs.named().items():
                bad = int(np.count_nonzero(~np.isfinite(array)))
                yield Finding(not bad, None, f"{name} has {bad} of {array.size} values that are NaN or infinite.")

    def reference(self) -> Iterator[Finding]:
        for training, outputs in self.outputs.items():
            try:
                expected = self.case.reference(*self.case.float64(), training)
            except NotImplementedError:
                yield Finding(False, None, "its op has no `reference` to compare with.")
                return
            yield self._same_value(outputs.value, expected, "its float64 reference")

    def gradient(self) -> Iterator[Finding]:
        case = self.case
        tolerance = self.case.tolerance.gradient
        inputs, weights = case.float64()
        for training, outputs in self.outputs.items():
            if not (gradients := label_gradients(outputs.input_gradients, outputs.weight_gradients)):
                return
            if training is False and True in self.outputs and not case.node.op.mixes_examples:
                continue  # the same function as in training, and differences are the slow part
            found = compare_gradients(
                with_stopped_values_held(partial(case.reference, inputs, weights, training)),
                label_gradients(inputs, weights),
                gradients,
                self.output_gradient,
                tolerance,
                self.rng,
            )
            if found.kinks < found.probes:
                reason = f"{found.worst} differs from finite differences by {found.error:.1e} (allowed: {tolerance:g})."
                yield Finding(found.error <= tolerance, found.error, reason)

    def batching(self) -> Iterator[Finding]:
        """Compare with each example alone, and with all of them in reverse order."""
        count = self.case.batch.layouts[EXAMPLE.name].rows
        if count < 2:
            return
        training = not self.case.node.op.mixes_examples
        yield from self._same_in_another_batch(list(range(count))[::-1], False, training, "with the examples reversed")
        for example in range(0 if self.case.node.op.attends_batch else min(count, MOST_SINGLE_EXAMPLES)):
            yield from self._same_in_another_batch([example], False, training, "one example at a time")

    def padding(self) -> Iterator[Finding]:
        if len(self.case.batch.layouts) > 1:
            examples = list(range(self.case.batch.layouts[EXAMPLE.name].rows))
            for training in self.outputs:
                yield from self._same_in_another_batch(examples, True, training, "with NaN in the padding")
            if isinstance(self.case.node.op, InNumpy):
                # The engine zeroes padding as it enters, which would hide a plug-in that reads it.
                padded = replace(self.case, batch=rows.select(self.case.batch, self.case.shapes, examples, True)[0])
                found = padded.reference(*padded.float64())[padded.batch.layouts[self.output_level].real]
                yield self._unchanged(found, self.outputs[False].value, "with NaN in the padding")

    def expected(self) -> Iterator[Finding]:
        if self.case.expected is not None:
            yield self._same_value(self.outputs[False].value, self.case.expected, "the expected values")

    def _same_in_another_batch(self, examples: list[int], padded: bool, training: bool, how: str) -> Iterator[Finding]:
        case = self.case
        before = self.outputs[training]
        batch, origins = rows.select(case.batch, case.shapes, examples, padded, output=case.node.shape)
        kept = origins[self.output_level]
        if any(len(level) == 0 for level in origins.values()):
            return
        for name, layout in batch.layouts.items():
            if layout.parents is not None:  # the original went level by level, so this goes by shift and reduce
                batch.layouts[name] = replace(layout, steps=post_order(layout.parents))
        after = self.kernels.run(batch, self.output_gradient[kept], training)
        yield self._unchanged(after.value, before.value[kept], how)
        whole = len(examples) == case.batch.layouts[EXAMPLE.name].rows
        expected = label_gradients(
            {name: array[origins[case.shapes[name].level.name]] for name, array in before.input_gradients.items()},
            before.weight_gradients if whole else {},
        )
        floor = gradient_floor(label_gradients(before.input_gradients, before.weight_gradients))
        found = after.named()
        for name, array in expected.items():
            yield _compare(found[name], array, floor, case.tolerance.gradient, f"{how}, {name}", "the original")

    def _unchanged(self, found: Array, before: Array, how: str) -> Finding:
        return _compare(found, before, VALUE_FLOOR, self.case.tolerance.value, f"{how}, the output", "the original")

    def _same_value(self, found: Array, expected: Array, other: str) -> Finding:
        return _compare(found, expected, VALUE_FLOOR, self.case.tolerance.value, "the output", other)


def _compare(found: Array, expected: Array, floor: float, tolerance: float, name: str, other: str) -> Finding:
    if found.shape != expected.shape:
        return Finding(False, None, f"{name} has the shape {list(found.shape)}, and {other} {list(expected.shape)}.")
    if found.size == 0:
        return Finding(True, 0.0)
    with np.errstate(invalid="ignore"):
        gaps = np.abs(found.astype(np.float64) - expected)
    gaps[np.isnan(gaps)] = np.inf
    place = np.unravel_index(gaps.argmax(), gaps.shape)
    error = float(gaps[place]) / float(np.abs(expected[np.isfinite(expected)]).max(initial=floor))
    reason = (
        f"{name} differs from {other} by {error:.1e} (allowed: {tolerance:g}). "
        f"At {[int(index) for index in place]}: {found[place]:.6g} against {expected[place]:.6g}."
    )
    return Finding(error <= tolerance, error, reason)
