"""A real batch to look at."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ops.structure import Batch
from runner.batching import Batcher

if TYPE_CHECKING:
    from runner.config.schema import Config
    from runner.training.setup import Setup


def real_batch(config: Config, setup: Setup) -> Batch:
    """The first batch that training would see."""
    assert setup.dataset is not None
    nodes = list(setup.graph.nodes.values())
    return next(iter(Batcher(config.batching, setup.dataset.splits["train"], nodes, config.seed).epoch(0)))
