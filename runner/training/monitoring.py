"""The figures that training is watched by: the points of its curves, and the score that picks the best weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ops.base.errors import InputError
from runner.inference.evaluation import Evaluation, Evaluator, stand_in
from runner.inference.heads import Head, mean_losses
from runner.inference.metrics import metric_named
from runner.training.members import Stage, StepResult, in_stage
from runner.training.progress import Progress


@dataclass
class RecentSteps:
    """Sums over the steps since the last point of the training curves."""

    items: int  # the run's counters at that point
    seconds: float
    steps: int = 0
    norm: float = 0.0
    padding: float = 0.0
    rate: float = 0.0
    losses: dict[str, list[float]] = field(default_factory=dict)

    def add(self, results: Sequence[StepResult], rate: float) -> None:
        """Add one step, given its result for each member that took it."""
        for result in results:
            add_losses(self.losses, result.losses)
            self.norm += result.norm / len(results)
            self.padding += result.padding / len(results)
        self.steps += 1
        self.rate = rate

    def metrics(self, heads: Sequence[Head], progress: Progress) -> dict[str, float]:
        """Return the next point of each curve. At least one step must have been added."""
        losses = mean_losses(heads, self.losses, "train")
        return {
            **{name.removesuffix("loss") + "recent_loss": value for name, value in losses.items()},
            "train/lr": self.rate,
            "train/gradient_norm": self.norm / self.steps,
            "train/padding": self.padding / self.steps,
            "train/items_per_s": (progress.items - self.items) / max(progress.seconds - self.seconds, 1e-9),
        }


def add_losses(sums: dict[str, list[float]], losses: Mapping[str, tuple[float, float]]) -> None:
    """Add each loss node's total and count in one step to its running `sums`."""
    for path, (total, count) in losses.items():
        running = sums.setdefault(path, [0.0, 0.0])
        running[0] += float(total)
        running[1] += float(count)


class Monitors:
    """The validation metric by which each stage picks its best weights."""

    def __init__(self, stages: Sequence[Stage], evaluator: Evaluator | None) -> None:
        self.names: list[str] = []  # by stage, each as `METRIC` or `NODE/METRIC`
        for stage in stages:
            with in_stage(stage.name):
                self.names.append(_choose_monitor(stage, evaluator))

    def score(self, stage: int, evaluation: Evaluation) -> float:
        """Return a stage's monitored score. A metric that the evaluation lacks is replaced, in every stage."""
        if f"valid/{self.names[stage]}" not in evaluation.metrics and evaluation.metrics:
            absent = self.names[stage]
            other = stand_in(absent, [name.removeprefix("valid/") for name in evaluation.metrics])
            self.names = [other if monitor == absent else monitor for monitor in self.names]
        if (name := f"valid/{self.names[stage]}") not in evaluation.metrics:
            raise InputError(
                f"there is no {name}, since no validation row has a label that training has. "
                "Give more data or another data.valid, or train without validation: data.valid_fraction=0."
            )
        return evaluation.metrics[name]


def _choose_monitor(stage: Stage, evaluator: Evaluator | None) -> str:
    monitor = stage.trainer.monitor
    metric_named(monitor)
    if evaluator:
        return evaluator.monitorable(monitor, "valid")
    if stage.schedule.name == "plateau" and not (stage.replay or stage.trainer.overfit):
        advice = "Give data.valid, or set schedule=cosine."
        raise InputError(f"schedule=plateau needs a validation split. {advice}", "schedule.name")
    return monitor
