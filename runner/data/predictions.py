"""Input for a trained model, and its predictions in that input's order."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ops.base.atomic import replacing
from ops.base.errors import InputError, RunError
from runner.data.predicted import Prediction
from runner.data.records import Predict, results_of
from runner.data.unlabelled import Unlabelled, read_input, read_texts
from runner.formats import WRITERS
from runner.formats.base import utf8
from runner.formats.results import Record, Results, to_json

__all__ = [
    "Prediction",
    "Unlabelled",
    "check_output",
    "flat_rows",
    "read_input",
    "read_texts",
    "records",
    "write",
    "write_table",
]

_OTHER_PROGRAMS = (".safetensors", ".xlsx", ".xls", ".ods", ".npz", ".npy", ".gz", ".zip")


def records(unlabelled: Unlabelled, predict: Predict) -> list[Record]:
    return list(results_of(unlabelled, predict).records)


def flat_rows(unlabelled: Unlabelled, predict: Predict) -> list[Record]:
    """The rows that a CSV file would have."""
    results = results_of(unlabelled, predict)
    return [{name: row.get(name) for name in results.columns} for row in results.rows()]


def check_output(path: Path, input_path: Path | None = None) -> None:
    if path.suffix.lower() in _OTHER_PROGRAMS:
        raise InputError(f"predictions can't be written as {path.suffix}. Use one of {', '.join(WRITERS)}.", "output")
    if input_path is not None and path.is_file() and path.samefile(input_path):
        raise InputError(f"{path} is the input, and would be lost. Name another output file.", "output")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'predictions.csv'}.", "output")


def write(path: Path | str | None, unlabelled: Unlabelled, predict: Predict) -> None:
    if path is not None:
        check_output(Path(path).expanduser(), unlabelled.path)
    _write(path, results_of(unlabelled, predict))


def write_table(path: Path | str | None, columns: Mapping[str, Sequence[Any]]) -> None:
    if path is not None:
        check_output(Path(path).expanduser())
    _write(path, Results.of_table(columns))


def _write(name: Path | str | None, results: Results) -> None:
    """With no path, or an unknown suffix, the format is JSON Lines."""
    if name is None:
        for record in results.records:
            text = to_json(record)
            if (sys.stdout.encoding or "utf").lower()[:3] != "utf":
                text = re.sub(r"[^\0-\x7f]", lambda match: json.dumps(match[0])[1:-1], text)
            print(utf8(text).decode())
        return
    path = Path(name).expanduser()
    writer = WRITERS.get(path.suffix.lower(), WRITERS[".jsonl"])()
    # Replacing would turn a pipe, a device or a link into a plain file.
    in_place = path.is_symlink() or (path.exists() and not path.is_file())
    try:
        with nullcontext(path) if in_place else replacing(path) as target, open(target, "wb") as file:
            writer.write(results, file)
    except (OSError, RunError) as error:
        if not isinstance(cause := error.__cause__ or error, OSError):
            raise
        raise InputError(f"{path} can't be written ({cause.strerror}). Name another output file.", "output") from None
