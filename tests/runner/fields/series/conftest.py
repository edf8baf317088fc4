from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from runner.base.options import parse
from runner.data.config import DataConfig
from runner.data.load import load
from runner.data.reading import read_table
from runner.formats.report import ReadingNotes
from runner.formats.table import cells_of


@pytest.fixture
def loaded(tmp_path):
    """Save a frame as a CSV file and load it as a forecast's data."""

    def loaded(frame, typed=False, **options):
        path = tmp_path / ("t.parquet" if typed else "t.csv")
        frame.to_parquet(path) if typed else frame.to_csv(path, index=False)
        usual = {"train": str(path), "time": "t", "target": "y", "horizon": 5}
        loaded.config = parse(DataConfig, usual | ({"series": "s"} if "s" in frame else {}) | options, "data")
        return load(loaded.config)

    return loaded


@pytest.fixture
def last_values(loaded):
    """Return the table that a model would write if it forecast each series' last value."""

    def last_values(dataset, path=None):
        path = Path(path or loaded.config.train)
        table = read_table(path, loaded.config, ["*"], ReadingNotes(str(path)), dataset.schema.dialect)
        windows = dataset.schema.fields["future"].examples(table)
        naive = windows.naive_forecasts(np.arange(windows.count))["naive"]
        table = windows.table({"loss": SimpleNamespace(field="future", values=naive, intervals=None)})
        return {name: cells_of(column) for name, column in table.items()}

    return last_values


@pytest.fixture
def shop():
    """A hundred days of two series, with a week's pattern and a trend."""
    times, step = pd.date_range("2024-01-01", periods=100), np.arange(100.0)
    parts = [
        pd.DataFrame({"s": name, "t": times, "y": size * (step % 7) + step}) for name, size in (("a", 1), ("b", 90))
    ]
    return pd.concat(parts, ignore_index=True)
