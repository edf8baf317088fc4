import re
import shlex

import pytest
import yaml


def replay(run_cli, outcome, *more):
    command = shlex.split(re.search(r"run task=isolate \S+", outcome.output)[0])
    return run_cli(*command[1:], *more, "tracking.enabled=false")


@pytest.mark.parametrize(
    ("formula", "sentence"),
    [
        ("log(x - 100)", "is the first whose output"),
        ("sqrt(0 * tanh(x) + abs(x) - abs(x)) + x", "is the first, going backward"),  # zero, with an infinite slope
    ],
)
def test_the_first_node_is_named_and_its_config_fails_too(run_cli, classifier, formula, sentence):
    outcome = run_cli(*classifier(op="formula", formula=formula))
    assert outcome.status == 1 and f"Node 'middle' (formula) {sentence}" in outcome.output, outcome.output
    again = replay(run_cli, outcome)
    assert again.status == 1 and "node 'middle' (formula) fails the finite check" in again.output


def test_a_plugin_with_a_nan_gradient_is_blamed_rather_than_the_nodes_before_it(run_cli, classifier, faulty_plugin):
    outcome = run_cli(*classifier(op="nan_gradient"), faulty_plugin)
    assert "Node 'middle' (nan_gradient) is the first, going backward" in outcome.output
    assert replay(run_cli, outcome, faulty_plugin).status == 1


def test_a_node_that_feeds_no_loss_is_passed_over(run_cli, classifier):
    spare = ["model.nodes.spare.op=tanh", "model.nodes.spare.input=middle"]
    outcome = run_cli(*classifier(op="formula", formula="log(x - 100)"), *spare)
    assert outcome.status == 1 and "Node 'middle' (formula) is the first" in outcome.output, outcome.output


def test_a_recurrence_is_replayed_from_its_carried_state(run, project):
    """The cell's slope is infinite only once its count reaches 20, which is in the second window of 16."""
    cell = {"state": ["h", "n"], "matrices": ["W"], "equations": {"n": "prev.n + 1"}}
    cell["equations"]["h"] = "sqrt(abs(n - 20) * sigmoid(W @ x))"
    experiment = yaml.safe_load((project / "experiments/text.yaml").read_text())
    experiment["model"] |= {"cells": {"counter": cell}}
    experiment["model"]["nodes"]["rnn"]["cell"] = "counter"
    (project / "experiments/text.yaml").write_text(yaml.safe_dump(experiment, sort_keys=False))
    output = run("+experiment=text", status=1).output
    assert "with 1 steps done. Node 'rnn' (recurrence) is the first, going backward" in output
