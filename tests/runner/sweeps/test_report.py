import base64
import math
import random
import re
import subprocess
from dataclasses import replace

import pytest

from runner.store.results import Result
from runner.sweeps.ranking import Outcome, Ranking, score
from runner.sweeps.report import report_page
from runner.tracking import store
from runner.tracking.links import sweep_filter


def outcome(folder, lr, seed, valid, test, chosen_on="valid"):
    metrics = {"valid/accuracy": valid, "test/accuracy": test}
    name = f"{chosen_on}/accuracy"
    result = Result(metrics=metrics, objective=metrics[name], objective_name=name, maximise=True)
    return Outcome(f"lr={lr} seed={seed}", f"lr={lr}", folder, result, {"lr": lr, "seed": seed})


def test_the_winner_is_chosen_on_validation_alone(tmp_path):
    scores = [("1", "1", 0.5, 0.99), ("1", "2", 0.7, 0.97), ("<b>", "1", 0.8, 0.1), ("<b>", "2", 0.9, 0.3)]
    outcomes = [outcome(tmp_path, *each) for each in scores]
    page = report_page("s", outcomes, Ranking(outcomes, "accuracy")).decode().replace("\xa0", " ")
    assert "The winner is lr=&lt;b&gt;, chosen on valid/accuracy alone" in page and "<b>" not in page
    assert "<td>0.85 ± 0.071</td><td>0.2 ± 0.14</td>" in page


def test_the_ranking_follows_the_metric_and_puts_failures_last(tmp_path):
    outcomes = [outcome(tmp_path / lr, lr, "1", valid, 0.5) for lr, valid in (("1", 0.2), ("2", 0.9), ("3", 0.4))]
    outcomes.append(Outcome("lr=3 seed=2", "lr=3", tmp_path, Result("failed")))
    assert [(row.config, row.failed) for row in Ranking(outcomes, "accuracy").rows] == [
        ("lr=2", 0),
        ("lr=1", 0),
        ("lr=3", 1),
    ]
    for each in outcomes:
        each.result.maximise = False
    assert Ranking(outcomes, "accuracy").rows[0].best_folder == str(tmp_path / "1")


@pytest.mark.parametrize("seed", range(3))
def test_the_key_that_decides_the_scores_is_found_among_idle_ones(tmp_path, seed):
    draw = random.Random(seed)
    outcomes = []
    for number in range(32):
        swept = {"idle": str(draw.random()), "kind": draw.choice("abc"), "lr": str(10 ** draw.uniform(-5, 0))}
        value = 1 - abs(math.log10(float(swept["lr"])) + 3) + draw.gauss(0, 0.1)
        outcomes.append(replace(outcome(tmp_path, number, "1", value, 0), swept=swept))
    ranking = Ranking(outcomes, "accuracy")
    assert list(ranking.importances)[0] == "lr" and ranking.importances["lr"] > 0.7
    assert b"Which keys mattered" in report_page("s", outcomes, ranking)


def test_test_scores_choose_nothing(tmp_path):
    outcomes = [outcome(tmp_path, lr, "1", 0.5, test, "test") for lr, test in (("1", 0.1), ("2", 0.9))]
    ranking = Ranking(outcomes, "accuracy")
    assert (ranking.metric, ranking.chooses, [row.mean for row in ranking.rows]) == ("test/accuracy", False, [0.1, 0.9])
    assert score(outcomes[1].result, "accuracy") is None
    assert b"There is no winner" in report_page("s", outcomes, ranking)


def test_a_sweep_has_curves_and_effects_in_its_report_without_tracking(run):
    sweep = run("-m", "+experiment=table", "trainer.max_steps=3", "optimizer.lr=0.01,0.1")
    page = (sweep.folder / "report.html").read_text()
    curves, effects = (base64.b64decode(data).decode() for data in re.findall(r'base64,([^"]+)', page))
    assert all(f">{text}<" in curves for text in ("train/loss", "valid/loss", "optimizer.lr=0.1"))
    assert ">optimizer.lr<" in effects


def test_one_helper_serves_a_whole_sweep(run, tmp_path, monkeypatch):
    store.import_mlflow()
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda command, **how: started.append(command) or popen(command, **how))
    sweep = run("-m", "+experiment=text", "trainer.max_steps=1", "seed=1,2", "tracking.enabled=true")
    assert sum("runner.tracking.uploader" in command[-1] for command in started) == 1
    client = store.open_client(f"sqlite:///{tmp_path}/mlflow.db")
    assert [each.info.status for each in client.search_runs(["1"])] == ["FINISHED"] * 3
    shown = client.search_runs(["1"], sweep_filter(sweep.result["name"]))
    assert sweep.result["run_id"] in [each.info.run_id for each in shown]
    assert len({frozenset(each.data.params) for each in shown}) == 1
    assert "report.html" in [file.path for file in client.list_artifacts(sweep.result["run_id"])]
