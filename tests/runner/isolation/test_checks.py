"""task=isolate finds each kind of mistake, and names the node."""

import numpy as np
import pytest

from runner.base.paths import SHIPPED
from runner.isolation.gradients import compare_gradients


@pytest.mark.parametrize(
    ("op", "failed"),
    [
        ("sigmoid_twice", {"gradient"}),
        ("leaky", {"padding"}),
        ("next_row", {"batching", "padding"}),
        ("wrong_shape", {"shape"}),
        ("nan_gradient", {"finite"}),
    ],
)
@pytest.mark.parametrize("inputs", ["generated", "captured"])
def test_a_faulty_plugin_fails_by_name(run_cli, classifier, faulty_plugin, op, failed, inputs):
    outcome = run_cli("task=isolate", *classifier(op=op), faulty_plugin, f"isolate.inputs={inputs}")
    assert (outcome.status, outcome.result["status"]) == (1, "failed"), outcome.output
    assert outcome.result["metrics"]["isolate/failed"] == 1
    named = f"node 'middle' ({op}) fails the "
    assert {part.split()[0] for part in outcome.output.split(named)[1:]} == failed
    config = outcome.folder / "isolation/middle.yaml"
    assert named in run_cli("task=isolate", f"isolation_file={config}", faulty_plugin, "tracking.enabled=false").output


def test_a_correct_plugin_passes(run_cli, classifier, faulty_plugin):
    outcome = run_cli("task=isolate", *classifier(op="squash"), faulty_plugin)
    assert (outcome.status, outcome.result["metrics"]["isolate/nodes"]) == (0, 5), outcome.output


def test_a_plugin_that_raises_is_reported_without_a_traceback(run_cli, classifier, faulty_plugin):
    outcome = run_cli("task=isolate", *classifier(op="raises"), faulty_plugin, "node=middle")
    assert outcome.status == 1 and "node 'middle'" in outcome.output and "oops" in outcome.output
    assert "Traceback" not in outcome.output


def test_one_wrong_element_among_many_is_found(run_cli, classifier, faulty_plugin):
    arguments = [*classifier(op="one_wrong_element"), "model.nodes.embed.size=600", "node=middle"]
    outcome = run_cli("task=isolate", *arguments, faulty_plugin)
    assert outcome.status == 1 and "the gradient of scale" in outcome.output


def test_a_wrong_expected_value_fails_by_name(run_cli, tmp_path):
    assert run_cli("task=isolate", "+isolation=dense", "tracking.enabled=false").status == 0
    (tmp_path / "wrong.yaml").write_text(
        (SHIPPED / "conf/isolation/dense.yaml").read_text().replace("[24, 21]", "[24, 22]")
    )
    outcome = run_cli("task=isolate", "isolation_file=wrong.yaml", "tracking.enabled=false")
    assert outcome.status == 1
    assert "node 'dense' (dense) fails the expected check" in outcome.output
    assert "At [1, 1]: 21 against 22" in outcome.output


def test_an_unknown_node_gets_a_suggestion(run_cli, classifier):
    outcome = run_cli("task=isolate", *classifier(op="tanh"), "node=midle")
    assert outcome.status == 2 and "Did you mean 'middle'?" in outcome.output


@pytest.mark.parametrize(("slope", "passes"), [(1.0, True), (1.01, False)])
def test_kinks_are_skipped_without_hiding_a_mistake(slope, passes):
    x = np.array([0.0, 0.0, 2.0, -1.0])
    gradient = slope * (x > 0)
    found = compare_gradients(
        lambda: np.maximum(x, 0), {"x": x}, {"x": gradient}, np.ones(4), 1e-3, np.random.default_rng(0)
    )
    assert (found.kinks, found.error < 1e-3) == (2, passes)
