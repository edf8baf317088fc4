import json

import numpy as np
import pytest

from runner.jobs.reporting.diagnostics import Diagnostics, _output_health
from runner.store.checkpoint import load_checkpoint

EXPERIMENT = """\
model:
  nodes:
    hidden: {op: dense, input: pixels, size: 16, activation: relu}
    between: {op: dropout, input: hidden, rate: 0}
    logits: {op: dense, input: between, size: label.classes}
    loss: {op: cross_entropy, input: logits, target: label}
data: digits
batching: {strategy: rows, size: 32}
optimizer: {name: adam, lr: 5e-3}
trainer: {max_steps: 60, validate_every: 20}
"""
SOFTMAX = ["model.nodes.p={op:softmax,input:logits}", "model.nodes.loss.input=p"]
DEAD = "model.nodes.hidden.init={bias:-100}"


@pytest.fixture
def train(run_cli, tmp_path):
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments/mlp.yaml").write_text(EXPERIMENT)

    def run(*words):
        outcome = run_cli("+experiment=mlp", "threads=1", "tracking.enabled=false", *words)
        assert outcome.status == 0, outcome.output
        return outcome

    return run


@pytest.mark.parametrize(
    "words, cause",
    [
        ([], None),
        (["model.nodes.logits.init={kind:constant}", "trainer.max_steps=1"], None),
        ([DEAD], "node 'hidden' is dead"),
        (SOFTMAX, "node 'p' applies a softmax"),
        (["model.nodes.between={op:formula,input:hidden,formula:'stop_gradient(x)'}"], "'hidden' gets no gradient"),
        ([*SOFTMAX, "model.nodes.c={op:calibration,input:p}", "model.nodes.loss.input=c"], "'p' applies a softmax"),
        (["optimizer.lr=1e-7"], "raise optimizer.lr"),
        (["model.nodes.loss.op=focal"], None),
        (["model.nodes.loss.op=focal", "optimizer.lr=1e-7"], "raise optimizer.lr"),
        (["model.nodes.hidden.activation=tanh", "model.nodes.hidden.init={bias:12}"], "'hidden' is saturated"),
        (["model.nodes.between={op:formula,input:hidden,formula:'1+1e-9*x'}"], "ignoring the input gives 2.3"),
    ],
)
def test_one_line_names_the_cause(train, words, cause):
    warnings = [line for line in train(*words).output.splitlines() if line.startswith("Warning")]
    warnings = [line for line in warnings if "no better than the baseline" not in line]
    assert [cause in line for line in warnings] == [True] * bool(cause), warnings


def test_the_figures_are_those_of_the_step_before_each_validation(train, monkeypatch):
    logged = {}
    monkeypatch.setattr(
        "runner.tracking.tracker.Tracker.metrics", lambda self, values, step: logged.setdefault(step, {}).update(values)
    )
    outcome = train("optimizer=sgd", "optimizer.lr=0.1", "optimizer.momentum=0", "trainer.max_steps=20")
    before = load_checkpoint(
        train("optimizer=sgd", "optimizer.lr=0.1", "optimizer.momentum=0", "trainer.max_steps=19").folder, "last"
    ).weights
    after = load_checkpoint(outcome.folder, "last").weights
    names = ("hidden.weight", "hidden.bias")
    change = np.linalg.norm(np.concatenate([(after[name] - before[name]).ravel() for name in names]))
    size = np.linalg.norm(np.concatenate([before[name].ravel() for name in names]))
    assert logged[20]["nodes/gradient_norm/hidden"] == pytest.approx(change / 0.1, rel=1e-3)
    assert logged[20]["nodes/update_ratio/hidden"] == pytest.approx(change / size, rel=1e-3)
    logged.clear()
    train()
    assert [step for step, values in logged.items() if "nodes/dead/hidden" in values] == [20, 40, 60]


def test_dead_and_saturated_units_are_counted():
    values = np.tile(np.float32([0, 0.999, -1, 0.5]), (10, 1))
    values[0, 3] = 1
    health = _output_health(values)
    assert (health.dead, health.saturated, health.output_std) == (0.25, 0.5, pytest.approx(values.std(), rel=1e-4))
    assert _output_health(np.moveaxis(np.tile(values, (3, 3, 1, 1)), (2, 3), (0, 1))).dead == 0.25  # by channel
    assert _output_health(3 * values).saturated == 0


def test_measuring_changes_no_weight(train, monkeypatch):
    measured = load_checkpoint(train().folder, "last").weights
    monkeypatch.delattr(Diagnostics, "on_gradients")
    plain = load_checkpoint(train().folder, "last").weights
    assert all(np.array_equal(measured[name], plain[name]) for name in plain)


def test_the_picture_is_coloured_by_health(train, run_cli, tmp_path):
    outcome = train(DEAD)
    assert json.loads((outcome.folder / "diagnostics.json").read_text())["nodes"]["hidden"]["dead"] == 1
    assert run_cli("task=graph", "checkpoint=last", "output=graph.mmd").status == 0
    boxes = [line for line in (tmp_path / "graph.mmd").read_text().splitlines() if "<b>hidden</b>" in line]
    assert boxes[0].endswith(":::stuckBox") and "dead" in boxes[0]
