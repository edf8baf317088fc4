import re

import numpy as np
import pytest

import treadle
from ops.layers import OPS
from runner.base.plugins import load_plugins
from runner.formats import READERS
from tests.conftest import ROOT
from tests.runner.graph.models import save

MANUAL = dict(re.findall(r'```\w+ title="(.+?)"\n(.*?)```', (ROOT / "docs/python-api.md").read_text(), re.DOTALL))
MODEL = "nodes: {bend: {op: leaky, input: point, slope: 0.5}}"


@pytest.fixture(autouse=True)
def files_of_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in MANUAL.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    before = dict(OPS), dict(READERS)
    yield
    for registry, entries in zip((OPS, READERS), before):
        registry.clear()
        registry.update(entries)


def test_an_op_runs_and_trains():
    load_plugins(["my_ops.py"])
    save("run", MODEL)
    model, points = treadle.load("run"), [[-2, 2, -4, 0]]
    assert model(points).tolist() == [[-1, 2, -2, 0]]
    model.train(points, [[-2, 2, -1, 0]], lr=0.1, steps=50)
    np.testing.assert_allclose(model.weights["bend.slope"], [1, 0.5, 0.25, 0.5], atol=1e-3)


def test_a_checkpoint_names_its_plugin_and_never_runs_it(tmp_path):
    load_plugins(["my_ops.py"])
    save("run", MODEL)
    del OPS["leaky"]
    with pytest.raises(treadle.InputError, match=r"plugins=\[my_ops.py\]"):
        treadle.load("run")
    assert "leaky" not in OPS
    assert treadle.load("run", plugins=["my_ops.py"]).nodes == ["bend"]


def test_a_file_runs_again_only_after_an_edit(tmp_path):
    load_plugins(["my_ops.py"])
    first = OPS["leaky"]
    load_plugins([tmp_path / "my_ops.py"])
    assert OPS["leaky"] is first
    (tmp_path / "my_ops.py").write_text(MANUAL["my_ops.py"].replace("0.1", "0.2"))
    load_plugins(["my_ops.py"])
    assert OPS["leaky"]().slope == 0.2


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (None, "can't read"),
        ("x = 1\ndef f(:\n", "bad.py:2: .*SyntaxError"),
        ("import treadle\nclass A(treadle.NumpyOp, name='a'): pass\n1 / 0\n", "bad.py:3: .*ZeroDivisionError"),
        ("import treadle\nclass A(treadle.NumpyOp, name='dense'): pass\n", "'dense' is built in"),
        ("import treadle\nclass A(treadle.Reader, name='csv'): pass\n", "'csv' is built in"),
        ("import treadle\nclass A(treadle.NumpyOp, name='a'):\n    size: int = 1\n", "@dataclass"),
    ],
)
def test_a_broken_plugin_is_reported_and_leaves_no_trace(tmp_path, source, words):
    before = dict(OPS), dict(READERS)
    if source:
        (tmp_path / "bad.py").write_text(source)
    with pytest.raises(treadle.InputError, match=words):
        load_plugins(["bad.py"])
    assert before == (OPS, READERS)


def test_a_reader_and_an_op_from_the_command_line(run_cli):
    data = ["data=table", "data.format=fasttext", "data.train=reviews.txt"]
    outcome = run_cli("+experiment=classify_text", "task=graph", "plugins=[my_reader.py,my_ops.py]", *data)
    assert outcome.status == 0, outcome.output
    assert "[example, 2]" in outcome.output
