import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from runner.formats.table import Batch
from runner.formats.writing import Layout, write

CLASSES = Layout(["label"], class_columns={"chance": {"no": "chance_no", "yes": "chance_yes"}})
TOKENS = Layout(token_keys=["words", "tags"], token_columns={"tags": "upos"})


def batch(**columns):
    return Batch(columns, np.arange(len(next(iter(columns.values())))))


def csv_rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_each_format_keeps_the_digits_and_the_gaps(tmp_path):
    chance = np.array([[0.1, 0.9], [np.nan, np.nan]], np.float32)
    rows = batch(label=pa.array(["yes", None]), chance=chance, size=np.array([1700000295.25, np.nan]))
    for suffix in ("csv", "jsonl", "json", "parquet", "txt"):
        write(tmp_path / f"a.{suffix}", [rows.slice(0, 1), rows.slice(1, 2)], CLASSES)
    records = [
        {"label": "yes", "chance": {"no": 0.1, "yes": 0.9}, "size": 1700000295.25},
        {"label": None, "chance": None, "size": None},
    ]
    assert json.loads((tmp_path / "a.json").read_text()) == records
    assert list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())) == records
    assert csv_rows(tmp_path / "a.csv") == [
        ["label", "chance_no", "chance_yes", "size"],
        ["yes", "0.1", "0.9", "1700000295.25"],
        [""] * 4,
    ]
    assert pyarrow.parquet.read_table(tmp_path / "a.parquet")["size"].to_pylist() == [1700000295.25, None]
    assert (tmp_path / "a.txt").read_text() == "yes\n\n"


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    texts = ["=1+1", " @x", "-2.5", 'a,"b"\nc', "é", ""]
    write(tmp_path / "a.csv", [batch(**{"=name": texts})])
    assert [row[0] for row in csv_rows(tmp_path / "a.csv")] == ["'=name", "'=1+1", "' @x", *texts[2:]]
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_a_later_batch_may_bring_another_column_or_type(tmp_path):
    write(tmp_path / "a.parquet", [batch(a=[1], b=[None], c=[1]), batch(a=[0.5], b=[True], c=["x"], d=[[1, 2]])])
    assert pyarrow.parquet.read_table(tmp_path / "a.parquet").to_pydict() == {
        "a": [1, 0.5],
        "b": [None, True],
        "c": ["1", "x"],
        "d": [None, "[1, 2]"],
    }


def test_tokens_have_a_row_each(tmp_path):
    rows = batch(line=np.array([1, 2]), words=[["a", "b"], []], tags=pa.array([["X", "Y"], []]))
    for suffix in ("csv", "conll", "conllu"):
        write(tmp_path / f"a.{suffix}", [rows], TOKENS)
    assert csv_rows(tmp_path / "a.csv")[1:] == [["1", "1", "a", "X"], ["1", "2", "b", "Y"], ["2", "", "", ""]]
    assert (tmp_path / "a.conll").read_text() == "a\tX\nb\tY\n\n\n"
    assert (tmp_path / "a.conllu").read_text().splitlines()[1].split("\t")[:4] == ["2", "b", "_", "Y"]


def test_a_csv_file_is_read_and_written_without_importing_pandas(tmp_path):
    (tmp_path / "a.csv").write_text('x,day,kind\n1.5,2024-01-02,"a,\nb"\n,,=c\n$2,2024-01-03,d\n')
    script = """
import sys
from runner.formats import options, parsing, report, source, writing
rows = source.open_source("a.csv", options.ReadOptions(), ["*"], report.ReadingNotes("a.csv"))
batch = rows.read_all()
x, day, kind = batch.columns.values()
parsing.gaps(x), parsing.looks_dated(x), parsing.looks_numeric(kind)
batch.columns |= {"a": rows.parser.numbers(x).values, "b": rows.parser.dates(day).values, "c": parsing.labels(kind)[1]}
for suffix in ("csv", "jsonl", "parquet"):
    writing.write(f"b.{suffix}", [batch])
sys.exit("pandas" in sys.modules)
"""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
