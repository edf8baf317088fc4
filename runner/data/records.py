"""One record for each row of a model's input. The model is asked for a few examples at a time."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain

import numpy as np

from runner.data.predicted import Predicted, Prediction, token_field, tokens_of
from runner.data.unlabelled import Unlabelled
from runner.fields.examples import Examples
from runner.formats.results import Record, Results, type_of

# By output. Either made for the examples that it is given, or ready for all of them.
Predict = Callable[[Examples], Mapping[str, Prediction]] | Mapping[str, Prediction]

NUMBERS_AT_ONCE = 2_000_000  # rows times classes
_LEAST_WIDTH = 100  # what a row costs as Python objects, counted in numbers


def results_of(unlabelled: Unlabelled, predict: Predict) -> Results:
    parts = _parts(unlabelled, predict)
    first = next(parts)
    layout = _Layout(unlabelled, first[1])
    return Results(
        layout.records(chain([first], parts)),
        layout.columns(),
        layout.flatten,
        layout.summary_keys,
        layout.token_keys,
        layout.token_columns,
        [cells for _, cells in unlabelled.rows],
    )


def _parts(unlabelled: Unlabelled, predict: Predict) -> Iterator[tuple[int, list[Predicted]]]:
    """For each run of examples, where it stops and its outputs."""
    examples, start = unlabelled.examples, 0
    for stop in _stops(unlabelled) if callable(predict) else [examples.count]:
        outputs = predict(examples.between(start, stop)) if callable(predict) else predict
        targets = [each.field for each in outputs.values()]
        # Each goes by its target's name, or by its node's where two have one target.
        keys = [each.field if each.field and targets.count(each.field) == 1 else path for path, each in outputs.items()]
        yield stop, [Predicted(key, each, unlabelled, start) for key, each in zip(keys, outputs.values(), strict=True)]
        start = stop


def _stops(unlabelled: Unlabelled) -> list[int]:
    examples = unlabelled.examples
    costs = _LEAST_WIDTH * np.arange(1, examples.count + 1)
    for field in unlabelled.schema.fields.values():
        level = field.shape.level
        if field.is_label and (level.parent is None or level.parent.parent is None and level.name in examples.offsets):
            rows = np.arange(1, examples.count + 1) if level.parent is None else examples.offsets[level.name][1:]
            # Of a token, only the likeliest class is kept.
            width = len(field.vocabulary or ()) if level.parent is None or level.tree else 0
            costs = costs + rows * max(width, 10)
    return [*(np.flatnonzero(np.diff(costs // NUMBERS_AT_ONCE)) + 1).tolist(), examples.count]


class _Layout:
    """The keys of the records, and how they become the rows of a table."""

    def __init__(self, unlabelled: Unlabelled, outputs: list[Predicted]) -> None:
        self.unlabelled, self.outputs = unlabelled, outputs
        levels = [each.level.name for each in outputs if each.on_tokens]
        self.shown = {name: level for level in levels if (name := token_field(unlabelled, level))}
        self.step_cells = unlabelled.step_cells if levels else {}
        on_tokens = [each for each in outputs if levels and each.level.name == levels[0]]
        self.token_keys = [name for name, level in self.shown.items() if level == levels[0]]
        self.token_keys += [*self.step_cells, *(key for each in on_tokens for key in each.lists)]
        self.token_columns = {
            each.key: "".join(unlabelled.specs[each.target].columns).lower() if each.target else ""
            for each in on_tokens
        }
        self.summary_keys = [
            key for each in outputs for key in ([each.tree_key] if each.on_nodes and each.target else each.lists)
        ]
        self.class_columns = {key: columns for each in outputs for key, columns in each.class_columns.items()}
        self.added = self._added(outputs, None)
        names = dict.fromkeys(name for _, cells in unlabelled.rows for name in cells if unlabelled.copies_cells)
        taken = {"line", *self.added, *chain(*self.class_columns.values()), *(["position"] if levels else [])}
        self.copied = {name: f"input_{name}" if name in taken else name for name in names if name not in self.shown}
        self.not_flat = {*self.token_keys, *(unlabelled.raw.columns.get(self.token_keys[0], ()) if levels else ())}

    def records(self, parts: Iterator[tuple[int, list[Predicted]]]) -> Iterator[Record]:
        """A row that gave no example, such as an empty text, keeps its place and has no prediction."""
        positions, example = np.asarray(self.unlabelled.raw.positions), 0
        stop, outputs = next(parts)
        for position, (line, cells) in enumerate(self.unlabelled.rows):
            added = self.added
            if example < len(positions) and positions[example] == position:
                if example == stop:
                    stop, outputs = next(parts)
                added, example = self._added(outputs, example), example + 1
            yield (
                {"line": line}
                | {self.copied[name]: cell for name, cell in cells.items() if name in self.copied}
                | added
            )

    def _added(self, outputs: list[Predicted], example: int | None) -> Record:
        added: Record = {name: [] if example is None else cells[example] for name, cells in self.step_cells.items()}
        for name, level in self.shown.items():
            added[name] = [] if example is None else tokens_of(self.unlabelled, level, example)
        for output in outputs:
            added |= output.of_example(example)
        return added

    def columns(self) -> dict[str, type]:
        rows = self.unlabelled.rows
        types: dict[str, type] = {"line": int, "position": int}
        types |= {key: type_of(cells.get(name) for _, cells in rows) for name, key in self.copied.items()}
        for output in self.outputs:
            types |= (
                output.column_types()
                if output.level.parent is None or output.on_nodes or output.key in self.token_keys
                else {}
            )
        keys = [key for key in ("line", *self.copied.values(), *self.added) if key not in self.not_flat]
        names = [name for key in keys for name in self.class_columns.get(key, [key])]
        return {
            name: types.get(name, str) for name in names + (["position", *self.token_keys] if self.token_keys else [])
        }

    def flatten(self, record: Record) -> Iterator[Record]:
        """A row for each token where tokens have predictions, or else for each example; a column for each class."""
        row: Record = {}
        for key, value in record.items():
            if key in self.class_columns:
                row.update(zip(self.class_columns[key], (value or {}).values(), strict=False))
            elif key not in self.not_flat:
                row[key] = value
        if not self.token_keys or not record[self.token_keys[0]]:
            yield row
        for position, items in enumerate(zip(*(record[key] for key in self.token_keys), strict=True), 1):
            yield row | {"position": position} | dict(zip(self.token_keys, items, strict=True))
