"""Labels new input with a trained model: the code behind task=predict, and behind a served model."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ops.errors import InputError
from ops.network import Network
from ops.structure import Array
from runner.batching import Batcher, BatchingConfig
from runner.config.typed import parse
from runner.data import predictions
from runner.data.config import DataConfig
from runner.data.examples import Examples
from runner.data.predictions import Prediction, Unlabelled
from runner.training.checkpoint import Checkpoint, load_checkpoint
from runner.training.evaluation import outputs_of
from runner.training.setup import build_model, restore_model

if TYPE_CHECKING:
    from runner.config.schema import Config


class Predictor:
    def __init__(self, source: Path | str | Checkpoint, config: Config | None = None) -> None:
        """`source` is a run's folder or a checkpoint. `config` is its config with overrides applied."""
        checkpoint = source if isinstance(source, Checkpoint) else load_checkpoint(source)
        if config is None:
            self.setup = restore_model(checkpoint, checkpoint.config["model"])
            self.data = parse(DataConfig, checkpoint.config["data"], "data")
            self.batching = parse(BatchingConfig, checkpoint.config["batching"], "batching")
        else:
            self.setup = build_model(config, checkpoint, with_data=False)
            self.data, self.batching = config.data, config.batching
        self.outputs = [output for output in outputs_of(self.setup) if output.target in self.setup.schema.fields]
        if not self.outputs:
            raise InputError("no loss of this model has a data field as its target, so there is nothing to predict.")
        self.targets = [output.target for output in self.outputs]
        self.nodes = self.setup.graph.needed_for([output.scores for output in self.outputs])
        read = {name for node in self.nodes for name in node.inputs} | {output.scores for output in self.outputs}
        self.inputs = [name for name in self.setup.schema.fields if name in read]
        self.network = Network(self.nodes, self.setup.weights, threads=config.threads if config else 1)
        self._lock = threading.Lock()  # a server calls from many threads, and the network has one set of buffers

    def read(self, path: Path) -> Unlabelled:
        return predictions.read_input(self.data, self.setup.schema, path, self.targets, inputs=self.inputs)

    def read_texts(self, texts: list[str]) -> Unlabelled:
        return predictions.read_texts(self.data, self.setup.schema, texts, self.targets, inputs=self.inputs)

    def predict_texts(self, texts: list[str]) -> list[dict[str, Any]]:
        if not texts:
            return []
        unlabelled = self.read_texts(texts)
        return predictions.records(unlabelled, self.predict(unlabelled.examples))

    def predict(self, examples: Examples) -> dict[str, Prediction]:
        """By loss node, with a row for each row of its level, in the input's order."""
        if not examples.count:  # every row was empty, and each still gets its record
            return {output.node.path: self._no_rows(output.target) for output in self.outputs}
        found: dict[str, list[Any]] = {}
        with self._lock:
            self.network.reset_state()
            for batch in Batcher(self.batching, examples, self.nodes, training=False).epoch(0):
                self.network.forward(batch)
                for output in self.outputs:
                    parts = output.predict(self.network, self.setup.weights, batch)
                    if output.node.path not in found:
                        rows = _rows(examples, output.level)
                        found[output.node.path] = [_room_for(part, rows) for part in parts]
                    for whole, part in zip(found[output.node.path], parts, strict=True):
                        if whole is not None:
                            whole[batch.origins[output.level]] = part
        return {output.node.path: Prediction(output.target, *found[output.node.path]) for output in self.outputs}

    def _no_rows(self, target: str) -> Prediction:
        shape = self.setup.schema.fields[target].shape
        if shape.classes is None:
            return Prediction(target, np.zeros((0, shape.width), np.float32), None)
        return Prediction(target, np.zeros(0, np.int64), np.zeros((0, shape.classes), np.float32))


def _rows(examples: Examples, level: str) -> int:
    return int(examples.offsets[level][-1]) if level in examples.offsets else examples.count


def _room_for(part: Array | None, rows: int) -> Array | None:
    if part is None:
        return None
    return np.zeros((rows, *part.shape[1:]), np.float32 if part.dtype.kind == "f" else part.dtype)
