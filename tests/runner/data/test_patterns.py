"""A pattern names many files as one split."""

import gzip
import re

import numpy as np
import pytest

from ops.base.errors import InputError
from runner.data import cache
from runner.data.load import load
from tests.runner.data.samples import config_of, decoded, load_file, put


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def loaded(tmp_path, pattern, name, files, fields=None, **options):
    for file, content in files.items():
        (tmp_path / file).parent.mkdir(exist_ok=True)
        put(tmp_path / file, content)
    return load(config_of(name, fields, **{"train": pattern, "valid_fraction": 0} | options))


def test_parts_saved_in_their_own_ways_are_one_table_in_natural_order(tmp_path):
    parts = {
        "p1.csv": "",
        "p2.csv": "text,label\ngood,yes\n",
        "p9.csv.gz": gzip.compress(b"Label,Text\nno,bad\n,so so\n"),
        "p10.csv": "A title\ntext,label\ncafé,yes\n".encode("utf-16"),
    }
    dataset = loaded(tmp_path, "p*", "table", parts)
    whole = load_file(tmp_path / "whole.csv", "text,label\ngood,yes\nbad,no\ncafé,yes\n", "table")
    assert dataset.fingerprint == whole.fingerprint and dataset.schema.dialect.columns == ["text", "label"]
    assert [dataset.splits["train"].place(at) for at in range(3)] == ["p2.csv:2", "p9.csv.gz:2", "p10.csv:3"]
    notes = " ".join(dataset.notes)
    for words in ("names 4 files", "p1.csv holds no", "(line p9.csv.gz:3): no value", "(line p10.csv:1): above"):
        assert words in notes


def test_texts_are_joined_and_folders_searched(tmp_path):
    files = {"a/1.txt": "one\n", "b/2.txt": "two\n", "b/.hidden.txt": "no"}
    assert decoded(loaded(tmp_path, "**/*.txt", "text", files), "chars") == [list("one\ntwo\n")]
    assert loaded(tmp_path, "**/*.txt", "text", files, unit="line").splits["train"].place(1) == "b/2.txt:1"


def test_arrays_are_joined_unless_they_differ(tmp_path):
    fields = {"x": {"type": "number"}, "label": {"type": "class"}}
    for part in range(2):
        np.savez(f"{part}.npz", x=np.full((2, 1), part, "f"), label=["a", "bb"[: part + 1]])
    dataset = loaded(tmp_path, "*.npz", None, {}, fields)
    assert (decoded(dataset, "x"), decoded(dataset, "label")) == ([[0], [0], [1], [1]], ["a", "b", "a", "bb"])
    np.savez("2.npz", x=np.zeros((2, 3), "f"), label=["a", "b"])
    with pytest.raises(InputError, match="2.npz has 'x' as numbers of the shape"):
        loaded(tmp_path, "*.npz", None, {}, fields)


def test_a_partner_is_not_read_twice(tmp_path):
    files = {"1.en": "a\n", "1.de": "b\n", "2.en": "c\n", "2.de": "d\n"}
    fields = {"source": {"column": "en"}, "target": {"column": "de"}}
    assert loaded(tmp_path, "?.*", "parallel", files, fields).splits["train"].count == 2


def test_a_name_that_only_looks_like_a_pattern_is_that_file(tmp_path):
    assert decoded(loaded(tmp_path, "a[1].txt", "text", {"a[1].txt": "yes", "a1.txt": "no"}), "chars") == [list("yes")]


@pytest.mark.parametrize(
    ("other", "options", "words"),
    [
        ({"2.csv": "x,label\n1,a\n"}, {}, "2.csv lacks the column.s. 'y', which 1.csv has"),
        ({"2.csv": "x,y,z,label\n1,2,3,a\n"}, {}, "1.csv lacks the column.s. 'z'"),
        ({"2.jsonl": '{"x": 1}'}, {}, "2.jsonl is jsonl, but 1.csv is csv"),
        ({"2.csv": "x;y;label\n1.234;2;a\n"}, {}, "different decimal marks"),
        ({"2.csv": "x,y,label\n1,2,a\n1,2\n"}, {}, "^2.csv:3: this row has 2"),
        ({"2.csv": "x,y,label\n1,2,a\n1,,b\n"}, {"group": "y"}, "^2.csv:3: this row has no value"),
        ({"2.csv": "x,y,label\n1,2,a\n"}, {"test": "./2.csv"}, "both data.train and data.test name .*2.csv"),
        ({}, {"train": "*.tsv"}, "none matches it as a pattern"),
    ],
)
def test_what_would_be_misread_is_refused(other, options, words, tmp_path):
    with pytest.raises(InputError) as caught:
        loaded(tmp_path, "?.*", "tabular", {"1.csv": "x,y,label\n1,2,a\n3,4,b\n"} | other, **options)
    assert re.search(words, caught.value.message), caught.value.message


def test_a_new_file_is_seen_by_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TREADLE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "SMALLEST", 0)
    assert decoded(loaded(tmp_path, "*.txt", "text", {"1.txt": "a"}), "chars") == [["a"]]
    assert decoded(loaded(tmp_path, "*.txt", "text", {"2.txt": "b"}), "chars") == [["a", "b"]]


def test_a_series_goes_on_from_one_file_to_the_next(tmp_path):
    rows = [f"{day},{day % 7}\n" for day in range(1, 81)]
    files = {
        "p1.csv": "t,y\n" + "".join(rows[:40]),
        "p2.csv": "t,y\n" + "".join(rows[40:]),
        "all.csv": "t,y\n" + "".join(rows),
    }
    options = {"time": "t", "target": "y", "horizon": 2, "context": 8}
    assert len({loaded(tmp_path, each, None, files, **options).fingerprint for each in ("p*.csv", "all.csv")}) == 1
    with pytest.raises(InputError, match="p3.csv:2: this row has no 't'"):
        loaded(tmp_path, "p*.csv", None, {"p3.csv": "t,y\n,1\n"}, **options)


def test_a_run_on_a_pattern_is_evaluated_from_another_folder(run_cli, tmp_path, monkeypatch):
    for part in range(2):
        put(tmp_path / f"p{part}.csv", "text,label\n" + "so good,yes\nbad,no\n" * 10)
    quick = ("threads=1", "tracking.enabled=false")
    trained = run_cli("+experiment=classify_text", "data.train=p*.csv", "trainer.max_steps=2", *quick)
    assert "examples: 40 train" in trained.output
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    scored = run_cli("task=evaluate", f"checkpoint={trained.folder}", *quick)
    assert scored.result["metrics"]["valid/loss"] == pytest.approx(trained.result["metrics"]["valid/loss"])
