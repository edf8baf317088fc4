"""Python, task=predict, an MLflow export and an ONNX export agree."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treadle
from runner.export.onnx_check import open_session
from runner.export.serving import example_rows, signature
from tests.runner.api.frames import QUICK, churn

RELEASED = Path(__file__).parents[2] / "released"


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project)


def server_of(model):
    """MLflow's own handling of a request's body, round the model as its script calls it."""
    from mlflow.models import Model
    from mlflow.pyfunc import PyFuncModel, scoring_server

    predictor = model.usual_predictor

    class Script:
        predict = staticmethod(model.answer_request)

    served = PyFuncModel(Model(signature=signature(predictor, example_rows(predictor)), flavors={}), Script())
    schema = served.metadata.get_input_schema()

    def ask(**body):
        return json.loads(scoring_server.invocations(json.dumps(body), "application/json", served, schema).response)[
            "predictions"
        ]

    return ask, served.metadata.signature


def column(records, name):
    return [record[name] for record in records]


def test_a_table_is_served_by_column_to_many_clients():
    frame = churn()
    model = treadle.train("tabular", QUICK | {"data.label": "left"}, train=frame).model
    ask, described = server_of(model)
    kinds = described.inputs.input_names()
    assert kinds == ["age", "joined", "plan", "spend"]
    assert {"label", "label_probability", "label_probabilities"} < set(described.outputs.input_names())
    records, expected = json.loads(frame.to_json(orient="records")), model.predict(frame)["label_probability"]
    with ThreadPoolExecutor(8) as clients:
        alone = [answer for [answer] in clients.map(lambda record: ask(dataframe_records=[record]), records[:48])]
    np.testing.assert_allclose(column(alone, "label_probability"), expected[:48], atol=1e-5)
    for body in ({"dataframe_records": records}, {"inputs": {name: column(records, name) for name in kinds}}):
        np.testing.assert_allclose(column(ask(**body), "label_probability"), expected, atol=1e-6)
    with pytest.raises(Exception, match="missing inputs .'plan'.") as refusal:
        ask(dataframe_records=[{"age": 1, "joined": "2020-01-01", "spend": 2}])
    assert refusal.value.get_http_status_code() == 400


def test_the_requests_of_the_release_work_beside_columns():
    ask, _ = server_of(treadle.train("table", {"threads": 1}).model)
    expected = column(ask(dataframe_records=[{"b": 2, "a": 1}, {"a": 0.5, "b": -1}]), "y")
    texts = ["1 2", "0.5 -1"]
    for body in (
        {"inputs": {"text": texts}},
        {"inputs": texts},
        {"instances": texts},
        {"instances": [{"text": text} for text in texts]},
        {"dataframe_records": [{"text": text, "id": 1} for text in texts]},
        {"dataframe_split": {"columns": ["text"], "data": [[text] for text in texts]}},
    ):
        assert column(ask(**body), "y") == expected, body
    with pytest.raises(Exception) as refusal:
        ask(dataframe_records=[{"a": 1}])
    assert "no column 'b'" in str(refusal.value.__context__)


def test_a_forecast_is_served_and_exported(run):
    days = pd.date_range("2024-01-01", periods=80).strftime("%Y-%m-%d")
    frame = pd.DataFrame({"day": [*days, *days], "shop": ["a"] * 80 + ["b"] * 80, "sold": np.arange(160.0) % 7})
    settings = {"data.time": "day", "data.series": "shop", "data.target": "sold", "data.horizon": 3}
    model = treadle.train("forecast", QUICK | settings, train=frame).model
    frame.to_csv("sales.csv", index=False)
    run("task=predict", "checkpoint=last", "input=sales.csv", "output=out.csv")
    pd.testing.assert_frame_equal(model.predict(frame), pd.read_csv("out.csv"))
    assert server_of(model)[0](dataframe_records=frame.to_dict("records")) == model.predict_records(frame)
    pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    assert "agrees" in run("task=export", "checkpoint=last", "output=m.onnx").output
    assert len(open_session(Path("m.onnx").read_bytes()).run(None, model.onnx_inputs(frame))[0]) == 2


def test_onnx_predicts_from_its_own_metadata(run):
    pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    model, texts = treadle.train("tags", {"threads": 1}).model, ["fly to new york today", "rome unheard"]
    assert "agrees" in run("task=export", "checkpoint=last", "output=m.onnx").output
    session = open_session(Path("m.onnx").read_bytes())
    fields = json.loads(session.get_modelmeta().custom_metadata_map["fields"])
    words, tags = (fields[name]["vocabulary"] for name in ("words", "tags"))
    ids = [[words["entries"].index(w) if w in words["entries"] else words["unknown"] for w in t.split()] for t in texts]
    inputs = {"words": np.array([ids[0], ids[1] + [0] * 3]), "words_lengths": np.array([5, 2])}
    np.testing.assert_equal(model.onnx_inputs(texts), inputs)
    labels, chances = session.run(["loss.prediction", "loss.probabilities"], inputs)
    with_a_gap = session.run(["loss.prediction"], model.onnx_inputs([texts[0], "", texts[1]]))[0]
    np.testing.assert_array_equal(with_a_gap[[0, 2]], labels)
    for row, record in enumerate(model.predict_records(texts)):
        assert [tags["entries"][label] for label in labels[row, : len(ids[row])]] == record["tags"]
        np.testing.assert_allclose(chances[row, : len(ids[row])].max(1), record["tags_probability"], atol=1e-4)


def test_a_wrong_or_impossible_onnx_export_writes_nothing(run, monkeypatch):
    pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    run("+experiment=trees", "trainer.max_steps=1")
    assert "node 'compose'" in run("task=export", "checkpoint=last", "output=m.onnx", status=2).output
    run("+experiment=tags", "trainer.max_steps=1")
    monkeypatch.setattr("ops.layers.dropout.Dropout.onnx", lambda self, node, inputs, weights: inputs[0] * 0.9)
    assert "differs" in run("task=export", "checkpoint=last", "output=m.onnx", status=1).output
    assert not Path("m.onnx").exists()


APPLICATION = """
import json, sys, mlflow.pyfunc, runner
model = mlflow.pyfunc.load_model("../export")
answers = model.predict({"text": ["a fine film", "dull unseen plot"]})
import ops
assert runner.MINE and ops.MINE and "treadle" not in sys.modules
print(json.dumps(answers))
"""


@pytest.mark.slow
def test_an_export_with_plug_ins_loads_beside_an_applications_own_packages(run_process, project):
    plugins = f"plugins=[{RELEASED / 'project/my_ops.py'},{RELEASED / 'project/my_reader.py'}]"
    checkpoint = f"checkpoint={RELEASED / 'stored/runs/plugged'}"
    assert "plug-in" in run_process("task=export", checkpoint, plugins, "output=m.onnx").output
    done = run_process("task=export", checkpoint, plugins, "output=export", "tracking.enabled=false")
    assert done.status == 0 and "Warning" not in done.output, done.output
    for name in ("runner", "ops"):
        (project / "app" / name).mkdir(parents=True)
        (project / "app" / name / "__init__.py").write_text("MINE = True\n")
    ran = subprocess.run([sys.executable, "-c", APPLICATION], cwd="app", capture_output=True, text=True, timeout=600)
    assert ran.returncode == 0, ran.stderr
    expected = json.loads((RELEASED / "expected.json").read_text())["served"]
    found = json.loads(ran.stdout.splitlines()[-1])
    assert column(found, "label_probability") == pytest.approx(column(expected, "label_probability"), rel=1e-4)
