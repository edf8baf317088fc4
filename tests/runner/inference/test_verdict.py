"""What a run says beside its scores: the positive class, calibration, the threshold, the baseline and importance."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as peer

from runner.fields.types.labels import Class
from runner.fields.vocabulary import Vocabulary
from runner.inference.scorecard import positive_class

EXPERIMENT = """
model:
  nodes:
    numbers: {op: dense, input: features, size: 8}
    embed:   {op: embedding, input: codes, size: 8, init: {kind: normal, scale: 0.01}}
    classes: {op: pool, input: embed, mode: sum}
    row:     {op: add, input: [numbers, classes]}
    scores:  {op: dense, input: row, size: label.size}
    scaled:  {op: calibration, input: scores}
    loss:    {op: cross_entropy, input: scaled, target: label, tune_threshold: true}
data: {name: tabular, train: a.csv, valid_fraction: 0.4}
optimizer: {lr: 0.02}
trainer: {epochs: 3}
tracking: {enabled: false}
"""
ROWS = 1000


@pytest.fixture
def frame(project):
    """One row in seven is `fraud`, which follows `x` closely and `shop` a little."""
    (project / "experiments" / "own.yaml").write_text(EXPERIMENT)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"noise": rng.normal(size=ROWS), "shop": rng.choice(["p", "q"], ROWS), "x": np.sort(rng.normal(size=ROWS))}
    )
    odds = np.exp(2 * frame.x + 2 * (frame.shop == "p") - 4.3)
    frame["label"] = np.where(rng.random(ROWS) < odds / (1 + odds), "fraud", "ok")
    frame.to_csv(project / "a.csv", index=False)
    return frame


def predictions(run, project):
    run("task=predict", "checkpoint=last", "input=a.csv", "output=out.jsonl")
    records = [json.loads(line) for line in (project / "out.jsonl").read_text().splitlines()]
    return np.array([each["label_probabilities"]["fraud"] for each in records]), records


@pytest.mark.parametrize(
    ("labels", "counts", "positive"),
    [
        ("fraud ok", [25, 175], "fraud"),
        ("fine spam", [175, 25], "spam"),
        ("cat dog", [50, 50], "dog"),
        ("No Yes", [10, 90], "Yes"),
        ("false true", [10, 90], "true"),
        ("0 1", [10, 90], "1"),
        ("-1 1", [10, 90], "1"),
        ("Ja Nein", [90, 10], "Ja"),
        ("1 2", [90, 10], "2"),
        ("x y", [10, 90], "x"),
    ],
)
def test_the_positive_class_means_yes_or_else_is_the_rarer(labels, counts, positive):
    field = Class().fitted(vocabulary=Vocabulary(labels.split()), counts=counts)
    assert labels.split()[positive_class(field)] == positive


def test_scores_are_of_the_positive_class_and_stand_beside_the_baseline(run, project, frame):
    frame.assign(weight=np.arange(ROWS) % 3).to_csv(project / "a.csv", index=False)
    outcome = run("+experiment=own", "data.test=a.csv", "data.weight=weight")
    assert "The positive class is 'fraud'" in outcome.output and "no better" not in outcome.output
    found = outcome.result["metrics"]
    probabilities, _ = predictions(run, project)
    truth = frame.label == "fraud"
    weights = {"sample_weight": np.arange(ROWS) % 3}
    assert found["test/average_precision"] == pytest.approx(
        peer.average_precision_score(truth, probabilities, **weights), abs=1e-4
    )
    assert found["test/auc"] == pytest.approx(peer.roc_auc_score(truth, probabilities, **weights), abs=1e-4)
    assert found["test/macro_f1"] == pytest.approx(
        peer.f1_score(truth, probabilities > 0.5, average="macro", **weights)
    )
    assert found["test/baseline/accuracy"] == pytest.approx(np.average(~truth, weights=weights["sample_weight"]))
    assert found["test/baseline/loss"] == pytest.approx(
        peer.log_loss(truth, [truth.mean()] * ROWS, **weights), abs=0.01
    )


@pytest.mark.parametrize("is_number", [False, True])
def test_a_model_of_noise_is_said_to_be_no_better_than_the_baseline(run, project, frame, is_number):
    rng = np.random.default_rng(1)
    label = rng.normal(50, 4, ROWS) if is_number else rng.permutation(frame.label)
    frame.assign(label=label).to_csv(project / "a.csv", index=False)
    outcome = run("+experiment=own", "data.test=a.csv", *["model.nodes.loss.op=mse"] * is_number)
    assert "on the valid split the model is no better than the baseline" in outcome.output
    if is_number:
        assert outcome.result["metrics"]["test/baseline/rmse"] == pytest.approx(label.std(), rel=0.01)


@pytest.mark.parametrize("more", [[], ["trainer.members=2", "trainer.average=0.5"], ["trainer.refit=true"]])
def test_an_underconfident_model_is_calibrated_and_its_threshold_is_stored(run, project, frame, more):
    smoothed = ["model.nodes.scores.lr_factor=0", "model.nodes.scores.init={kind: normal, scale: 0.02}"]
    outcome = run("+experiment=own", *smoothed, "trainer.monitor=macro_f1", *more)
    probabilities, records = predictions(run, project)
    truth = frame.label == "fraud"
    assert peer.log_loss(truth, probabilities) < 0.33 and probabilities.min() < 0.05
    threshold = float(outcome.output.partition("from a probability of ")[2].partition(".\n")[0])
    clear = np.abs(probabilities - threshold) > 1e-3
    said = np.array([each["label"] == "fraud" for each in records])
    assert threshold != 0.5 and (said == (probabilities > threshold))[clear].all()


def test_of_two_rival_paths_calibration_keeps_the_one_that_predicts(run, project, frame):
    rival = ["model.nodes.blind={op: dense, input: features, size: 2, frozen: true, init: {kind: normal, scale: 0.5}}"]
    outcome = run("+experiment=own", *rival, "model.nodes.scaled.input=[blind,scores]", "trainer.epochs=6")
    assert outcome.result["metrics"]["valid/loss"] < 0.75 * outcome.result["metrics"]["valid/baseline/loss"]


def test_importance_ranks_numbers_and_classes_in_training_and_on_a_sorted_file(run, project, frame):
    trained = run("+experiment=own", "trainer.members=2", "hydra.run.dir=trained")
    scored = run("task=evaluate", "checkpoint=trained", "input=a.csv", "hydra.run.dir=scored")
    for folder, outcome in (("trained", trained), ("scored", scored)):
        rises = json.loads((project / folder / "importance.json").read_text())["columns"]
        assert list(rises) == ["x", "shop", "noise"]
        assert rises["x"] > 0.1 and rises["shop"] > 0.015 and abs(rises["noise"]) < 0.01
        assert f"{rises['x']:+.4f}  ####" in outcome.output


def test_importance_is_in_the_units_of_the_loss_however_small_that_is(run, project, frame):
    """Swapping a standardised target among the rows gives a squared error of 2."""
    frame.assign(label=frame.x).to_csv(project / "a.csv", index=False)
    run("+experiment=own", "model.nodes.loss={op: auto}", "hydra.run.dir=trained")
    rises = json.loads((project / "trained" / "importance.json").read_text())["columns"]
    assert rises["x"] == pytest.approx(2, rel=0.2) and abs(rises["noise"]) < 0.01


@pytest.mark.parametrize(("factor", "is_printed"), [("training", False), ("1", True)])
def test_the_parts_of_a_loss_are_printed_if_several_count_on_held_out_rows(run, frame, factor, is_printed):
    penalty = f"model.nodes.penalty={{op: loss, input: scores, formula: '{factor} * sum(x ** 2, size)', weight: 0.01}}"
    for outcome in (run("+experiment=own", penalty), run("task=evaluate", "checkpoint=last")):
        assert ("\npenalty/loss" in outcome.output) == ("\nloss/loss" in outcome.output) == is_printed
        assert "valid/penalty/loss" in outcome.result["metrics"]


def test_the_length_the_batches_and_the_average_follow_the_size_of_the_data(run, project, frame):
    """There are 600 training examples."""
    formulas = ["trainer.epochs='1200 / examples'", "trainer.average='max(0, 1 - 5 / steps)'"]
    scaled = run("+experiment=own", *formulas, "batching.size=30", "batching.grows_from=150")
    spelt_out = run("+experiment=own", "trainer.epochs=2", "trainer.average=0.75", "batching.size=60")
    assert scaled.result["steps"] == 20 and scaled.result["metrics"] == spelt_out.result["metrics"]
    assert run("+experiment=own", "trainer.validation_gap=30").output.count("valid/accuracy") == 2
    assert "an expression of examples" in run("+experiment=own", "trainer.epochs=rows", status=2).output


@pytest.mark.parametrize("column", ["noise", "x", "flag"])
def test_a_prediction_remarks_on_a_number_far_outside_training(run, project, frame, column):
    frame = frame.assign(x=np.exp(3 * frame.x), flag=(np.arange(ROWS) % 200 == 0) / 2, constant=1.5)
    frame.to_csv(project / "a.csv", index=False)
    run("+experiment=own", "data.valid_fraction=0")
    assert "far outside" not in run("task=predict", "checkpoint=last", "input=a.csv", "output=out.csv").output
    frame = frame[:5].assign(constant=9)
    frame.loc[1:3, column] = [1e6, np.nan, -1e6]
    frame.to_csv(project / "new.csv", index=False)
    output = run("task=predict", "checkpoint=last", "input=new.csv").output
    assert f"(lines 3, 5), {column!r} holds a number far outside" in output and output.count("far outside") == 1
