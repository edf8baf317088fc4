"""`treadle.Model`: a loaded model, with what takes raw data and what a notebook shows."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.api.sources import Data, source_of, table_of
from runner.base.console import note
from runner.base.options import parse
from runner.batching import Batcher, BatchingConfig
from runner.data.load import load
from runner.data.series.continuing import Continuation
from runner.export.request_columns import answer
from runner.formats.results import Record, Results
from runner.inference import model
from runner.inference.padded import padded_inputs
from runner.inference.shortcut import Shortcut
from runner.inference.turns import in_turn

if TYPE_CHECKING:
    from pandas import DataFrame


class Model(model.Model):
    """A trained model, one of its nodes or blocks, or a cut. Get one from `train` or `load`."""

    def predict(self, data: Data, node: str | None = None) -> DataFrame:
        """The table that `task=predict` writes. With a row for each of a DataFrame's, it has that one's index."""
        from pandas import DataFrame

        if not (source := source_of(data)) or (isinstance(data, DataFrame) and not len(data)):
            return DataFrame()
        results = self._results(source, node)
        rows = [[row.get(name) for name in results.columns] for row in results.rows()]
        by_row = isinstance(data, DataFrame) and not (results.token_keys or self.usual_predictor.data.horizon)
        index = data.index if by_row and len(data) == len(rows) else None  # type: ignore[union-attr,arg-type]
        return DataFrame(rows, index, _header(tuple(results.columns)).copy())

    def predict_records(self, data: Data, node: str | None = None) -> list[Record]:
        """The records that `task=predict` writes as JSON Lines. For one example, much quicker than a DataFrame."""
        return list(self._results(source, node).records) if (source := source_of(data)) else []

    @in_turn
    def evaluate(self, data: Data) -> dict[str, float]:
        """The scores on labelled data, named `test/METRIC` as by `task=evaluate input=FILE`."""
        config, source = self.usual_predictor.data, table_of(data)
        config = replace(config, test=str(source) if isinstance(source, Path) else "input")
        given = {} if isinstance(source, Path) else {"test": source}
        dataset = load(config, self._setting("data_root"), self._setting("seed") or 0, self.schema, ["test"], given)
        _tell(dataset.notes)
        if not (scores := self.evaluator(dataset.splits).evaluate("test").checked_metrics()):
            raise InputError("no row has a label to score against. To label the rows, use predict.")
        return scores

    @in_turn
    def sample(
        self,
        prompt: str = "",
        length: int = 500,
        temperature: float = 0.8,
        top_k: int | None = None,
        seed: int | None = None,
    ) -> str:
        """The prompt and its continuation, as `task=sample` gives them. The seed is the run's, unless one is given."""
        from runner.tasks.sample import Options

        asked = parse(Options, {"length": length, "temperature": temperature, "top_k": top_k}, "")
        seed = self._setting("seed") or 0 if seed is None else seed
        return self.sampler().continue_text(
            parse(str, prompt, "prompt"), asked.length, asked.temperature, asked.top_k, seed
        )

    def onnx_inputs(self, data: Data) -> dict[str, Array]:
        """The data as one batch of inputs for this model's ONNX export."""
        predictor, source = self.usual_predictor, source_of(data)
        if predictor.data.horizon:
            examples: Any = Continuation(predictor.data, self.schema, table_of(data)).examples
        else:
            unlabelled = predictor.read(source)
            _tell(unlabelled.notes)
            examples = unlabelled.examples
        if not examples.count:
            raise InputError("the input holds nothing to predict on.")
        nodes = self.graph.needed_for(predictor.scored)
        [batch] = Batcher(BatchingConfig("padded", examples.count), examples, nodes, training=False).epoch(0)
        return padded_inputs(batch, {name: self.graph.fields[name] for name in batch.values})

    def answer_request(self, request: Any) -> list[Record]:
        """For an exported model's script."""
        from pandas import DataFrame

        return answer(self.usual_predictor, DataFrame(request))

    def _repr_svg_(self) -> str:
        from runner.picture.config import DrawConfig
        from runner.picture.diagram import make_diagram
        from runner.picture.render import render

        return render(make_diagram(self.graph, DrawConfig()), "svg").decode()

    def _results(self, source: Any, node: str | None) -> Results:
        if type(source) is list and len(source) == 1 and not node:
            results, notes = self._shortcut.results(source[0] if type(source[0]) is str else source[0][1])
        else:
            results, notes = (self.predictor(node) if node else self.usual_predictor).results(source)
        _tell(notes)
        return results

    @cached_property
    def _shortcut(self) -> Shortcut:
        return Shortcut(self.usual_predictor)

    def _setting(self, key: str) -> Any:
        return (self.config or {}).get(key)


@lru_cache(maxsize=16)
def _header(columns: tuple[str, ...]) -> Any:
    """Making one takes pandas longer than a small model takes to predict."""
    from pandas import Index

    return Index(columns)


def _tell(notes: list[str]) -> None:
    for line in notes:
        note(line)
