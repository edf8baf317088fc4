"""A head's loss and predictions on one batch, and how those of several batches or ranks are joined."""

from typing import NamedTuple

import numpy as np

from ops.base.arrays import Array
from ops.base.ranks import Ranks
from runner.inference.heads import Answers


class BatchOutcome(NamedTuple):
    loss: tuple[float, float]  # its sum, and what that is divided by
    answers: Answers | None = None
    target: Array | None = None  # a row for each answer

    @property
    def size(self) -> int:
        """About how many numbers it holds."""
        if self.answers is None:
            return 1
        return int((self.answers.values if self.answers.probabilities is None else self.answers.probabilities).size)


def concatenated(outcomes: list[BatchOutcome]) -> BatchOutcome:
    """Return the outcome that one batch holding them all would have."""
    return outcomes[0] if len(outcomes) == 1 else _join([_arrays(each) for each in outcomes])


def joined(own: dict[str, BatchOutcome], ranks: Ranks) -> dict[str, BatchOutcome]:
    """Gather every rank's outcomes into those of the whole batch, so that no metric needs to know about ranks."""
    if ranks.count == 1:
        return own
    return {path: _join(ranks.gather_arrays(_arrays(finding))) for path, finding in own.items()}


def _arrays(finding: BatchOutcome) -> dict[str, Array]:
    parts = {"loss": np.array([finding.loss]), "target": finding.target}
    parts |= vars(finding.answers) if finding.answers else {}
    return {name: values for name, values in parts.items() if values is not None}


def _join(shares: list[dict[str, Array]]) -> BatchOutcome:
    names = {name for share in shares for name in share}
    whole = {name: np.concatenate([share[name] for share in shares if name in share]) for name in names}
    total, count = whole.pop("loss").sum(0).tolist()
    target = whole.pop("target", None)
    return BatchOutcome((total, count), Answers(**whole) if whole else None, target)
