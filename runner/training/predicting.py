"""Models exported in format 1 may import this name. Nothing in Treadle does."""

from runner.inference.model import Model
from runner.store.checkpoint import load_checkpoint


def Predictor(checkpoint: str) -> Model:
    return Model.restore(load_checkpoint(checkpoint))
