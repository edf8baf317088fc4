"""A model reads new files as it read its training file."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from runner.config.command import open_command
from runner.config.compose import compose
from runner.data.load import load
from runner.fields.schema import Schema
from runner.tasks import TASKS
from tests.runner.data.samples import config_of, conllu, decoded, load_file, put, read_input

HEADLESS = {"header": False, "text": 1, "label": 2}
WIDE = "a,b,when,label\n" + "".join(f"{i % 3}.5,k{i % 2},2024-01-0{i + 1},c{i % 2}\n" for i in range(6))
# By data config: a file, and the options that it needs.
FILES = {
    "table": [
        ('text,label\n"a fine, film",good\ndull,bad\n', {}),
        ("Reviews\n\nid;label;text\n1;good;a fine, film\n2;bad;dull\n", {}),
        ('a "fine" film\tgood\n"dull\tbad\n', HEADLESS),
        ("a fine film,good\ndull,bad\n", HEADLESS),
        ("a fine film|good\ndull one|bad\n", HEADLESS),
        ('{"text": "a fine film", "label": 1}\n{"text": "dull", "label": 0}', {"format": "jsonl"}),
    ],
    "atis": [
        ("New B-LOC\nSouth M-LOC\nis O\n\nPeru S-LOC\n", {}),
        ("cats n\nsleep v\n", {}),
        ("# id = 1\n@a b\tx\t1\n#c\ty\t0\n", {}),
        ("1\tO\n2\tB-x\n3\tO\n", {}),
    ],
    "ud_ewt": [("# text = U.S. go\n" + conllu([("U.S.", "N", 2), ("go", "V", 0)]), {})],
    "sst": [("(1 (0 a) (1 (1 b) (0 c)))\n(0 (0 1) (1 0))", {}), ("( (S (N a) (V b)) (ID x.1))", {})],
    "listops": [("tree\tlabel\n( ( [MAX 2 ) ] )\t2\n( 1 2 )\t1\n", {})],
    "listops_nary": [("tree\tlabel\n(MAX 2 (MIN 3 4))\t3\n(SM 1 2)\t3\n", {})],
    "sick": [('sentence_A\tsentence_B\tentailment_judgment\n"a b\tc\tN\nb\ta\tY\n', {})],
    "snli": [
        ('{"sentence1_binary_parse": "( a b )", "sentence2_binary_parse": "c", "gold_label": "x"}', {"format": "jsonl"})
    ],
    "digits": [("label;" + ";".join(f"pixel{i}" for i in range(64)) + "\n1" + ";1,5" * 64 + "\n2" + ";1.200" * 64, {})],
    "mnist": [(json.dumps({"image": [[0, 1], [2, 3]], "label": 1}), {"format": "jsonl"})],
    "text": [("one\ntwo, three\n", {}), ("one\n\ntwo\n", {"unit": "line"})],
    "tabular": [(WIDE, {})],
    "long_table": [(WIDE, {"series": "b", "time": "when"})],
}
FILES |= dict.fromkeys(("pydoc", "shakespeare"), FILES["text"])


def check_same(config, trained, path):
    dataset = load(replace(config, train=str(trained), valid_fraction=0))
    schema, seen = Schema.from_json(dataset.schema.to_json()), dataset.splits["train"]
    targets = [name for name, field in schema.fields.items() if field.is_label]
    found = read_input(config, schema, path, targets)[0].examples
    assert found.count == seen.count and found.values and not found.values.keys() & targets
    for part in ("values", "offsets", "parents"):
        for name, values in getattr(found, part).items():
            np.testing.assert_array_equal(values, getattr(seen, part)[name], err_msg=name)


@pytest.mark.parametrize("suffix", ["", ".txt", ".dat", ".csv", ".tsv", ".conll", ".json"])
@pytest.mark.parametrize(("name", "index"), [(name, at) for name, files in FILES.items() for at in range(len(files))])
def test_predicting_on_the_training_file_gives_what_training_saw(tmp_path, name, index, suffix):
    content, options = FILES[name][index]
    config = config_of(name, **options)
    if config.format == "auto" and suffix in (".conll", ".json"):
        config = replace(config, format="csv")
    trained = put(tmp_path / f"a{suffix}", content)
    check_same(config, trained, trained)
    check_same(config, trained, put(tmp_path / "copy.txt", content))


@pytest.mark.parametrize("form", ["parquet", "npz", "xlsx"])
def test_binary_formats_under_any_name(tmp_path, form):
    import pandas as pd

    frame = pd.DataFrame({"text": ["a fine film", "dull"], "label": ["x", "y"]})
    path = tmp_path / f"a.{form}"
    if form == "npz":
        np.savez(path, **{name: np.array(cells, str) for name, cells in frame.items()})
    else:
        pytest.importorskip("openpyxl" if form == "xlsx" else "pyarrow")
        (frame.to_excel if form == "xlsx" else frame.to_parquet)(path, index=False)
    check_same(config_of("table"), path, put(tmp_path / "copy.txt", path.read_bytes()))


def test_every_shipped_experiment(tmp_path, shipped_experiment):
    with open_command([f"+experiment={shipped_experiment}"], TASKS) as command:
        request = compose(command)
        config = request.config(request.resolved(tmp_path / "out")).data
    if config.name not in FILES:
        pytest.skip("its data has tests of its own")
    content, options = FILES[config.name][0]
    path = put(tmp_path / "a.txt", content)
    check_same(replace(config, **options), path, path)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["table", "atis"])
def test_raw_text_is_still_raw_text(tmp_path, name, version):
    content, options = FILES[name][2 if name == "table" else 0]
    schema = load_file(tmp_path / "a.txt", content, name, **options).schema
    schema = schema if version == 2 else replace(schema, dialect=None)
    config, target = config_of(name, train="a.txt", **options), list(schema.fields)[-1:]
    raw = read_input(config, schema, put(tmp_path / "b.txt", "fine , I say\ncats , dogs sleep\n"), target)[0].examples
    assert np.diff(next(iter(raw.offsets.values()))).tolist() == [4, 4]
    assert read_input(config, schema, tmp_path / "a.txt", target)[0].examples.count == 2
    assert read_input(replace(config, format="lines"), schema, tmp_path / "a.txt", target)[0].examples.lines[1] == 2


def test_later_files_keep_the_decimal_mark_and_the_quoting(tmp_path):
    fields = {"x": {"type": "number"}, "y": {"type": "tokens"}}
    valid = put(tmp_path / "v.tsv", 'x\ty\n1.200\t"a"\n')
    dataset = load_file(tmp_path / "a.tsv", 'x\ty\n2,5\t"a" b\n', None, fields, valid=valid)
    assert (decoded(dataset, "x", "valid"), decoded(dataset, "y", "valid")) == ([[1200]], [['"a"']])
    assert "tab-separated, quotes are text, decimal comma" in dataset.notes[0]


@pytest.mark.parametrize(("encoding", "word"), [("cp1252", "thé"), ("cp1251", "чай"), ("cp1250", "żółw")])
def test_the_training_files_encoding_is_only_a_candidate(tmp_path, encoding, word):
    content = f"text,label\n{word},x\n"
    schema = load_file(tmp_path / "a.csv", content.encode(encoding), "table", encoding=encoding).schema
    for saved in (encoding, "utf-8", "utf-16"):
        path = Path(put(tmp_path / "b.csv", content.encode(saved)))
        assert read_input(config_of("table", encoding=encoding), schema, path, ["label"])[0].spelling[
            "text"
        ].entries == [word]
