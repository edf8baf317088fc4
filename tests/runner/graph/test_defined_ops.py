"""A user's ops in a model: where they are found, how they are stored, and every task on them."""

from pathlib import Path

import numpy as np
import pytest

import treadle
from ops.base.errors import InputError
from ops.network.network import Network
from ops.network.node import trained_kinds
from ops.network.weights import Weights
from ops.plan.structure import Batch, Layout
from runner.graph.start import initial_weights
from runner.graph.trained import open_trained
from runner.picture.labels import parameter_count
from runner.store.checkpoint import save_model
from tests.runner.graph.models import build, make_schema, read, save

POINTS = Batch({"point": np.arange(8, dtype=np.float32).reshape(2, 4)}, {"example": Layout.flat(2)})
QUIET = ["threads=1", "tracking.enabled=false"]
EXPERIMENT = """
data: digits
batching: {strategy: rows, size: 32}
trainer: {max_steps: 30}
optimizer: {name: adam, lr: 1e-2}
model:
  ops:
    mixture:
      axes: {expert: 3}
      options: {heat: 1}
      matrices: {W: [size, expert], W_gate: [expert]}
      equations:
        gate: softmax((W_gate @ x + normal()) / heat, expert)
        y: sum(gate * tanh(W @ x), expert)
      output: y
    tempered:
      inputs: [x, log_heat, target]
      equations: {z: x * exp(-log_heat)}
      loss: -sum(target * log_softmax(z, size), size)
      prediction: softmax(z, size)
  nodes:
    flat:     {op: flatten, input: pixels}
    mixed:    {op: mixture, input: flat, size: 16, heat: 2 - progress}
    logits:   {op: dense, input: mixed, size: label.classes}
    log_heat: {op: dense, input: mixed, size: 1}
    loss:     {op: tempered, input: logits, target: label}
    spread:   {op: loss, input: {g: mixed.gate}, formula: "sum(g * g, size)", weight: 0.1}
"""


def value(graph, weights, path, training=False):
    network = Network(graph.needed_for([path]), weights)
    network.forward(POINTS, training)
    return network.value(path)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def test_an_op_is_found_in_the_model_then_in_the_project_and_a_stored_model_keeps_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = "nodes: {out: {op: relu, input: point}}"
    save(tmp_path / "run", model)
    write("conf/op/relu.yaml", "output: 2 * x")
    points = POINTS.values["point"]
    assert (value(build(model), Weights(), "out") == 2 * points).all()
    assert (value(build("ops: {relu: {output: 3 * x}}\n" + model), Weights(), "out") == 3 * points).all()
    assert (value(open_trained(tmp_path / "run")[1], Weights(), "out") == points).all()
    write("conf/op/relu.yaml", "equations:\n  y: 2 * xx\noutput: y")
    with pytest.raises(InputError, match="conf/op/relu.yaml:2: op 'relu', equation 'y': 'xx' is not defined"):
        build(model)


def test_an_unknown_option_names_the_known_ones():
    with pytest.raises(InputError, match="no option 'gama'. Did you mean 'gamma'"):
        build("nodes: {z: {op: dense, input: point, size: 3}, loss: {op: focal, input: z, target: label, gama: 1}}")


def test_equations_that_the_first_release_stored_keep_their_values(tmp_path):
    formulas = {"total": "sum(x, size)", "floor": "max(x, size)"}
    nodes = {
        name: {"op": "formula", "input": ["point"], "formula": text, "frozen": False} for name, text in formulas.items()
    }
    save_model(tmp_path, {"model": {"nodes": nodes, "outputs": list(nodes)}}, make_schema(), {})
    points = POINTS.values["point"]
    stored, fresh = open_trained(tmp_path)[1], build({"nodes": nodes})
    for graph in (stored, build(stored.to_mapping())):
        assert (value(graph, Weights(), "total") == points.sum(1, keepdims=True).repeat(4, 1)).all()
        assert (value(graph, Weights(), "floor") == np.maximum(points, 4)).all()
    assert value(fresh, Weights(), "total").tolist() == [[6], [22]]
    assert value(fresh, Weights(), "floor").tolist() == [[3], [7]]


def test_a_frozen_cut_has_no_noise_and_uses_its_stored_statistics(tmp_path):
    teacher = """
    nodes:
      norm: {op: batch_norm, input: point}
      drop: {op: dropout, input: norm}
      noisy: {op: formula, input: drop, formula: x + normal() + training}
    """
    save(tmp_path, teacher)
    for mode, is_steady in (("freeze", True), ("clone", False)):
        graph = build({"nodes": {"cut": {"checkpoint": str(tmp_path), "end": "noisy", "weights": mode}}})
        weights = initial_weights(graph, make_schema(), 0)
        for each in (graph, build(graph.to_mapping())):
            calm = value(each, weights, "cut.noisy")
            assert (value(each, weights, "cut.noisy", training=True) == calm).all() == is_steady


def test_frozen_takes_names_and_weights_under_adapters_are_counted():
    graph = build(
        "nodes: {a: {op: dense, input: point, size: 5, frozen: [b*]}, b: {op: dense, input: a, size: 3, adapter: 1}}"
    )
    for each in (graph, build(graph.to_mapping())):
        assert list(trained_kinds(each.nodes.values())) == ["a.weight", "b.weight_down", "b.weight_up"]
    assert parameter_count(graph.nodes.values()) == 25 + 18 + 8
    with pytest.raises(InputError, match="no weight 'wieght' to freeze. Did you mean 'weight'"):
        build("nodes: {a: {op: dense, input: point, size: 5, frozen: [wieght]}}")


PLUGIN = """
import numpy as np
import treadle

class Hinge(treadle.Loss, name="hinge"):
    def forward(self, inputs, weights, context):
        assert context.seed == 5 or not context.training
        open("steps", "a").write(f"{context.step} ")
        return np.maximum(1 - self.signs(*inputs) * inputs[0], 0).sum(1, keepdims=True)

    def backward(self, grad, inputs, output, weights, context):
        signs = self.signs(*inputs)
        return [-grad * signs * (signs * inputs[0] < 1), None], {}

    def signs(self, scores, target):
        return 2.0 * (target[:, None] == np.arange(scores.shape[1])) - 1
"""


def test_a_loss_in_python_trains_and_knows_the_seed_and_the_step(run_cli):
    write("hinge.py", PLUGIN)
    words = ["plugins=[hinge.py]", "model.nodes.loss.op=hinge", "model.nodes.loss.weight=2", "trainer.max_steps=40"]
    outcome = run_cli("+experiment=mlp_digits", *words, "seed=5", *QUIET)
    assert outcome.status == 0 and outcome.result["metrics"]["valid/accuracy"] > 0.3, outcome.output
    assert set(Path("steps").read_text().split()) == set(map(str, range(40)))


@pytest.mark.slow
def test_every_task_works_on_a_users_ops(run_cli):
    write("experiments/mine.yaml", EXPERIMENT)
    trained = run_cli("+experiment=mine", *QUIET)
    assert trained.status == 0, trained.output
    scores = trained.result["metrics"]
    assert scores["valid/accuracy"] > 0.4 and "valid/spread/loss" in scores
    checkpoint = f"checkpoint={trained.folder}"
    assert run_cli("task=evaluate", checkpoint, *QUIET).result["metrics"]["valid/loss"] == scores["valid/loss"]
    for words in (["task=isolate"], ["task=graph", "graph.cells=true"], ["task=export", "output=mine.onnx"]):
        outcome = run_cli(*words, checkpoint, *QUIET)
        assert outcome.status == 0, outcome.output
    chances = np.asarray(treadle.load(trained.folder)(np.zeros((2, 64), np.float32)))
    np.testing.assert_allclose(chances.sum(1), 1, rtol=1e-5)


@pytest.mark.parametrize(
    ("equation", "words"),
    [
        ("log(x - 1)", "equation 'bad', where `log`"),
        ("(inner > 0) + inner", "equation 'inner', where `sqrt`"),
        ("sqrt(relu(W @ x))", "equation 'bad', where the derivative of `sqrt`"),
    ],
)
def test_blame_names_the_equation(equation, words, run_cli):
    model = read(EXPERIMENT)["model"]
    model["ops"] = {
        "mine": {"matrices": ["W"], "equations": {"good": "tanh(W @ x)", "bad": equation}, "output": "good + bad"}
    }
    model["ops"]["mine"]["equations"]["inner"] = "sqrt(x - 1)"
    model["nodes"] = {
        "flat": model["nodes"]["flat"],
        "mixed": {"op": "mine", "input": "flat"},
        "logits": model["nodes"]["logits"],
        "loss": {"op": "cross_entropy", "input": "logits", "target": "label"},
    }
    write("experiments/mine.yaml", f"data: digits\nmodel: {model}")
    outcome = run_cli("+experiment=mine", *QUIET)
    assert outcome.status != 0 and "'mixed'" in outcome.output and words in outcome.output, outcome.output


NOISY = """
data: digits
trainer: {max_steps: 1}
optimizer: {name: sgd, lr: 1e-9}
model:
  nodes:
    flat:   {op: flatten, input: pixels}
    shaken: {op: formula, input: flat, formula: x + normal()}
    logits: {op: dense, input: shaken, size: label.classes}
    loss:   {op: cross_entropy, input: logits, target: label}
    noise:  {op: formula, input: flat, formula: 0 * x + normal()}
    drawn:  {op: loss, input: noise, formula: "mean(x * x, size)"}
    steady: {op: loss, input: [flat, shaken], formula: "mean((x - y) ** 2, size)"}
"""


def test_scoring_draws_the_noise_that_no_prediction_depends_on(run_cli):
    write("experiments/noisy.yaml", NOISY)
    trained = run_cli("+experiment=noisy", *QUIET)
    scores = trained.result["metrics"]
    assert scores["valid/drawn/loss"] == pytest.approx(1, abs=0.05) and scores["valid/steady/loss"] == 0
    again = run_cli("task=evaluate", f"checkpoint={trained.folder}", *QUIET).result["metrics"]
    assert again["valid/loss"] == scores["valid/loss"]


def test_the_rows_after_a_stride_are_not_predicted_as_the_inputs_rows(run_cli):
    write("texts.csv", "text,label\n" + "".join(f"a b c d w{row},{'xy'[row % 2]}\n" for row in range(20)))
    nodes = {
        "embed": {"op": "embedding", "input": "text", "size": 4},
        "conv": {"op": "conv1d", "input": "embed", "size": 4, "stride": 2},
        "pool": {"op": "pool", "input": "conv", "mode": "mean"},
        "logits": {"op": "dense", "input": "pool", "size": 2},
        "loss": {"op": "cross_entropy", "input": "logits", "target": "label"},
    }
    data = {"train": "texts.csv", "fields": {"text": {"type": "text"}, "label": {"type": "class"}}}
    write("experiments/strided.yaml", f"data: {data}\nmodel: {{nodes: {nodes}}}")
    assert run_cli("+experiment=strided", "trainer.max_steps=1", *QUIET).status == 0
    predict = ["task=predict", "checkpoint=last", "input=texts.csv", "output=out.npy", *QUIET]
    refused = run_cli(*predict, "node=conv")
    assert refused.status == 2 and "'conv' comes after a stride" in refused.output
    assert run_cli(*predict, "node=pool").status == 0 and np.load("out.npy").shape == (20, 4)
