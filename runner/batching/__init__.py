"""From examples to batches. A strategy changes the speed, never the answer."""

from runner.batching.batcher import Batcher
from runner.batching.config import BatchingConfig

__all__ = ["Batcher", "BatchingConfig"]
