"""`treadle.Model`: a loaded model, with what takes raw data and what a notebook shows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.api.sources import Data, source_of, table_of
from runner.base.console import note
from runner.base.options import parse
from runner.batching import Batcher, BatchingConfig
from runner.data.load import load
from runner.data.overlap import check_held_out
from runner.data.predictions import Results
from runner.export.serving import answer, request_columns
from runner.formats.columns import fold
from runner.formats.layout import Record, flatten, to_records
from runner.inference import model
from runner.inference.arrays import padded_inputs
from runner.inference.locking import with_model_lock
from runner.inference.predicting import Predictor
from runner.inference.search.config import SearchConfig

if TYPE_CHECKING:
    from pandas import DataFrame

_FEW_ROWS = 16


class Model(model.Model):
    """A trained model, one of its nodes or blocks, or a cut. Get one from `train` or `load`."""

    def predict(self, data: Data, node: str | None = None) -> DataFrame:
        """Return the table that `task=predict` writes. With a row for each of a DataFrame's, it has the same index."""
        from pandas import DataFrame

        results = self._results(data, node)
        if results is None:
            return DataFrame()
        frame = _frame_of(results)
        by_row = not (results.layout.token_keys or self.usual_predictor.whole_table)
        if by_row and isinstance(data, DataFrame) and len(data) == len(frame):
            frame.index = data.index
        return frame

    def predict_records(self, data: Data, node: str | None = None) -> list[Record]:
        """Return the records that `task=predict` writes as JSON Lines. For one example, that is much quicker."""
        results = self._results(data, node)
        return [] if results is None else to_records(*results)

    @with_model_lock
    def evaluate(self, data: Data) -> dict[str, float]:
        """The scores on labelled data, named `test/METRIC` as by `task=evaluate input=FILE`."""
        config, source = self.usual_predictor.data, table_of(data)
        config = replace(config, test=str(source) if isinstance(source, Path) else "input")
        given = {} if isinstance(source, Path) else {"test": source}
        dataset = load(config, self._setting("data_root"), self._setting("seed") or 0, self.schema, ["test"], given)
        _tell(dataset.notes)
        check_held_out(self.schema, "test", dataset.splits["test"])
        if not (scores := self.evaluator(dataset.splits).evaluate("test").checked_metrics()):
            raise InputError("no row has a label to score against. To label the rows, use predict.")
        return scores

    @with_model_lock
    def sample(
        self,
        prompt: str = "",
        length: int = 500,
        temperature: float = 0.8,
        top_k: int | None = None,
        seed: int | None = None,
    ) -> str:
        """Return what `task=sample` does: the continued prompt, or an answer to it. The seed defaults to the run's."""
        from runner.tasks.sample import Options, generate

        asked = parse(Options, {"length": length, "temperature": temperature, "top_k": top_k}, "")
        seed = self._setting("seed") or 0 if seed is None else seed
        found, _ = generate(self, [parse(str, prompt, "prompt")], asked, SearchConfig(), seed)
        text, _ = found[0][0]
        return text

    def onnx_inputs(self, data: Data) -> dict[str, Array]:
        """Return the data as one batch of inputs for this model's ONNX export. An empty row is all zeros."""
        predictor = self.usual_predictor
        source = _source_for(predictor, data)
        encoded = None if source is None else predictor.read(source)
        if encoded is None or not encoded.examples.count:
            raise InputError("the input holds nothing to predict on.")
        examples = encoded.examples
        nodes = self.graph.needed_for(predictor.scored)
        [batch] = Batcher(BatchingConfig("padded", examples.count), examples, nodes, training=False).epoch(0)
        arrays = padded_inputs(batch, {name: self.graph.fields[name] for name in batch.values})
        for name, array in arrays.items() if encoded.rows is not None else ():
            arrays[name] = np.zeros((len(encoded.copied), *array.shape[1:]), array.dtype)
            arrays[name][encoded.rows] = array
        if predictor.whole_table and predictor.whole_table.scaling_input and predictor.heads:
            arrays[predictor.whole_table.scaling_input] = predictor.whole_table.scaling(examples)
        return arrays

    def answer_request(self, request: Any) -> list[Record]:
        """For an exported model's script."""
        from pandas import DataFrame

        return answer(self.usual_predictor, DataFrame(request))

    def _request_columns(self) -> set[str]:
        """For an exported model's script."""
        return set(request_columns(self.usual_predictor))

    def _signature_names(self, header: list[str]) -> dict[str, str]:
        """For an exported model's script: the signature's name for each column that a header spells another way."""
        requested = self._request_columns()
        absent = {fold(name): name for name in requested if name not in header}
        spellings = {fold(name): name for name in reversed(header) if name not in requested}
        return {spellings[key]: name for key, name in absent.items() if key in spellings}

    def _repr_svg_(self) -> str:
        from runner.picture.diagram import DrawConfig, make_diagram
        from runner.picture.render import render

        return render(make_diagram(self.graph, DrawConfig()), "svg").decode()

    def _results(self, data: Data, node: str | None) -> Results | None:
        predictor = self.predictor(node) if node else self.usual_predictor
        source = _source_for(predictor, data)
        if source is None:
            return None
        results, table = predictor.results(source)
        _tell(table.context.report.summary())
        return results

    def _setting(self, key: str) -> Any:
        return (self.config or {}).get(key)


def _source_for(predictor: Predictor, data: Data) -> Any:
    columns = request_columns(predictor) if predictor.takes_text and type(data) is dict else {}
    return source_of(data, predictor.takes_text, bool(columns) and all(each.is_text for each in columns.values()))


def _frame_of(results: Results) -> DataFrame:
    """Return the flat table. A few rows of plain cells skip Arrow, whose conversion costs far more than predicting."""
    from pandas import DataFrame

    batch, layout = results
    if 0 < len(batch) <= _FEW_ROWS and not (layout.token_keys or layout.not_flat):
        records = to_records(batch, layout)
        names = [flat for key in records[0] for flat in (layout.class_columns.get(key) or {key: key}).values()]
        rows = [
            [cell for key, value in record.items() for cell in _spread_out(value, key in layout.class_columns)]
            for record in records
        ]
        if len({tuple(map(type, row)) for row in rows}) == 1 and set(map(type, rows[0])) <= {str, int, float}:
            return DataFrame(rows, columns=names)
    return flatten(batch, layout).to_pandas()  # type: ignore[no-any-return]


def _spread_out(value: Any, is_by_class: bool) -> Iterable[Any]:
    return value.values() if is_by_class and value else [value]


def _tell(notes: list[str]) -> None:
    for line in notes:
        note(line)
