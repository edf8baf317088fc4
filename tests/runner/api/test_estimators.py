import os
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

import treadle

SMALL = {"threads": 1, "trainer.epochs": 20, "trainer.members": 1}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_numbers_that_look_like_an_identifier_are_kept_and_no_folder_is_left():
    frame = pd.DataFrame({"user.id": np.random.default_rng(0).permutation(300), "noise": np.arange(300) % 7})
    y = frame["user.id"] > 150
    assert treadle.Classifier(overrides=SMALL).fit(frame, y).score(frame, y) > 0.9
    assert os.listdir() == []


def test_a_runs_warnings_and_a_predictions_reach_python():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"leak": rng.normal(size=100), "kind": rng.choice(["a", "b"], 100)})
    with pytest.warns(UserWarning, match="'leak' alone all but gives the label away"):
        regressor = treadle.Regressor(overrides=SMALL).fit(frame, 3 * frame["leak"])
    with pytest.warns(UserWarning, match="'kind' holds a class"):
        regressor.predict(frame.assign(kind="c"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [treadle.Classifier, treadle.Regressor])
def test_scikit_learns_own_checks(kind):
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(kind(overrides=SMALL), on_fail=None)
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}


def test_a_classifier_follows_the_threshold_that_its_run_tuned():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(400, 3))).add_prefix("x")
    y = X.x0 + random.normal(size=400) > 2.2
    settings = {"trainer.members": 2, "trainer.max_steps": 40, "trainer.monitor": "macro_f1", "threads": 1}
    fitted = treadle.Classifier(overrides=settings).fit(X, y)
    assert list(fitted.predict(X)) == list(fitted.model_.predict(X)["label"] == "1")
    assert fitted.predict(X).sum() != fitted.predict_proba(X).argmax(1).sum()
