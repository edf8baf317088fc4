"""Training and predicting from Python give what the command gives."""

import json
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import threadpoolctl
from hydra.core.global_hydra import GlobalHydra
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import treadle
from tests.runner.api.frames import QUICK, churn


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project)


def test_a_frame_trains_predicts_and_scores_as_its_file_does(run):
    frame = churn()
    frame.to_csv("churn.csv", index=False)
    trained = treadle.train("tabular", QUICK | {"data.label": "left"}, train=frame)
    words = [f"{key}={value}" for key, value in QUICK.items()]
    by_command = run("+experiment=tabular", "data.train=churn.csv", "data.label=left", *words)
    assert trained.metrics == pytest.approx(by_command.result["metrics"])
    assert json.loads((trained.folder / "result.json").read_text())["metrics"] == trained.metrics

    checkpoint = f"checkpoint={trained.folder}"
    run("task=predict", checkpoint, "input=churn.csv", "output=out.csv")
    written, found = (
        pd.read_csv("out.csv"),
        trained.model.predict(frame[frame.columns[::-1]].set_index(frame.index + 9)),
    )
    assert set(found.columns) == set(written.columns) and list(found.index) == list(frame.index + 9)
    assert list(found["label"]) == list(written["label"])
    np.testing.assert_allclose(found["label_probability_yes"], written["label_probability_yes"], atol=1e-6)
    assert list(trained.model.predict("churn.csv").columns) == list(written.columns)
    alone = [trained.model.predict_records(record)[0] for record in frame.to_dict("records")]
    np.testing.assert_allclose([each["label_probability"] for each in alone], written["label_probability"], atol=1e-5)

    scores = run("task=evaluate", checkpoint, "input=churn.csv", "tracking.enabled=false").result["metrics"]
    assert trained.model.evaluate(frame) == pytest.approx(scores) == trained.model.evaluate("churn.csv")
    with pytest.raises(treadle.InputError, match="no column 'plan'"):
        trained.model.predict(frame.drop(columns="plan"))
    with pytest.raises(treadle.InputError, match="not items of type ndarray"):
        trained.model.predict(np.zeros((2, 3)))
    assert "<DataFrame>" in run("task=evaluate", checkpoint, status=2).output
    assert "<svg" in trained.model.node("hidden")._repr_svg_()
    assert "accuracy" in trained._repr_html_() and "<img" in trained._repr_html_()


def test_texts_are_tagged_and_sampled_as_by_the_tasks(run, project):
    tagger = treadle.train("tags", ["threads=1"]).model
    run("task=predict", "checkpoint=last", "prompt=fly to new york", "output=out.csv")
    pd.testing.assert_frame_equal(tagger.predict(["fly to new york"]), pd.read_csv("out.csv"))
    writer = treadle.train("text", {"threads": 1, "seed": 3, "trainer": {"max_steps": 9}}).model
    run("task=sample", "checkpoint=last", "prompt=one", "length=30", "top_k=3", "output=out.txt")
    assert writer.sample("one", 30, top_k=3) == (project / "out.txt").read_text() != writer.sample("one", 30, seed=1)
    with pytest.raises(treadle.InputError, match="length"):
        writer.sample(length=0)


def test_training_raises_and_leaves_nothing_behind():
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        limits = {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
        return handlers, limits, dict(os.environ), os.getcwd(), GlobalHydra.instance().is_initialized()

    first, before = treadle.train("table", {"threads": 1}), state()
    with pytest.raises(treadle.InputError, match="optimizer.lr"):
        treadle.train("table", {"optimizer.lr": "fast"})
    with pytest.raises(treadle.InputError, match="not both"):
        treadle.train("table", {"data.train": "table.csv"}, train="table.csv")
    again = treadle.train("table", {"threads": 1}, train=pd.read_csv("table.csv").to_dict("records"))
    assert again.metrics == first.metrics and again.folder != first.folder and state() == before


def test_an_interruption_saves_the_run_and_is_raised(monkeypatch):
    frame, overrides = pd.read_csv("table.csv"), {"threads": 1}
    whole = treadle.train("table", overrides, train=frame)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("runner.jobs.reporting.display.Display.update", lambda *_: signal.raise_signal(signal.SIGINT))
        treadle.train("table", overrides, train=frame)
    assert treadle.train(overrides=overrides | {"resume": "last"}, train=frame).metrics == whole.metrics


def test_the_estimators_work_in_scikit_learn():
    frame, rng = churn(), np.random.default_rng(0)
    X, y = rng.normal(size=(150, 3)), frame.pop("left").map({"yes": "NA", "no": "other"})
    settings = QUICK | {"trainer.epochs": 40, "trainer.members": 2}
    pipeline = make_pipeline(StandardScaler(), treadle.Regressor(overrides=settings))
    assert cross_val_score(pipeline, X, (X[:, 0] * 2).round(), cv=2).min() > 0.6
    classifier = (
        treadle.Classifier(overrides=QUICK).set_params(**{"trainer.epochs": 12, "trainer.members": 2}).fit(frame, y)
    )
    assert list(classifier.classes_) == ["NA", "other"] and classifier.score(frame, y) > 0.75
    chances = pickle.loads(pickle.dumps(classifier)).predict_proba(frame[frame.columns[::-1]])
    np.testing.assert_array_equal(chances, classifier.predict_proba(frame))


@pytest.mark.slow
def test_a_type_checker_knows_the_package(project):
    (project / "use.py").write_text("import treadle\nsteps: str = treadle.train('x').steps\ntreadle.trian\n")
    root = os.path.dirname(os.path.dirname(treadle.__file__))
    command = [
        sys.executable,
        "-m",
        "mypy",
        f"--config-file={root}/pyproject.toml",
        "--follow-imports=silent",
        "use.py",
    ]
    found = subprocess.run(command, capture_output=True, text=True, timeout=600, env=os.environ | {"MYPYPATH": root})
    assert "use.py:2: error: Incompatible" in found.stdout and "use.py:3: error" in found.stdout


def test_one_example_at_a_time_gives_what_a_file_gives(capfd):
    frame = churn(900)
    table = treadle.train("tabular", QUICK | {"data.label": "left", "trainer.epochs": 1}, train=frame).model
    records = frame[:40].to_dict("records")
    odd = [{"age": "41"}, {"age": "old"}, {"age": 1e9}, {"spend": -5}, {"plan": " PRO "}, {"plan": 7}, {"joined": None}]
    records += [records[0] | each for each in (*odd, {"joined": "31/12/2021"}, {"joined": pd.Timestamp("2021-05-01")})]
    tagger, texts = treadle.train("tags", {"threads": 1}).model, ["fly to rome", "New York, unheard!", "", "é", "to"]
    for model, examples in ((table, records), (tagger, texts)):
        for example in examples:
            capfd.readouterr()
            [found], warned = model.predict_records([example]), capfd.readouterr().err
            expected = model.predict_records([example, example])[0]
            assert bool(warned) == bool(capfd.readouterr().err) and list(found) == list(expected)
            for key, value in expected.items():
                assert (
                    found[key] == (pytest.approx(value, abs=1e-5, nan_ok=True) if "prob" in key else value)
                    or value != value
                )
    pd.testing.assert_frame_equal(
        table.predict(frame[5:6]).iloc[:, 1:], table.predict(frame[5:7])[:1].iloc[:, 1:], check_dtype=False
    )


def test_every_form_of_the_same_arrays_gives_the_same():
    model, ids = treadle.train("tags", {"threads": 1}).model, np.arange(40).reshape(4, 10) % 7
    expected = model(ids.tolist())
    for found in (model(ids), model(list(ids)), [model([row])[0] for row in ids], [model(row[None])[0] for row in ids]):
        np.testing.assert_allclose(found, expected, atol=1e-5)
    for wrong in (ids - 1, [ids[0] - 1], ids + 10**6, ids * 0.5, ids[0], ids[:, :0], ids[:, :, None]):
        with pytest.raises(treadle.InputError):
            model(wrong)
