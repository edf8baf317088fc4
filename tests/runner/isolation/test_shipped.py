"""The configs in conf/isolation, and every node of every shipped experiment."""

import pytest

from ops.network.step import CompiledGraph
from runner.base.paths import SHIPPED
from runner.base.plugins import plugin_of
from runner.base.yaml_files import load_yaml
from runner.graph.library import all_ops
from runner.isolation.checks import check
from runner.isolation.reading import load_case
from tests.shipped import NAMES, sample_for

CONFIGS = sorted((SHIPPED / "conf/isolation").glob("*.yaml"))


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_config_passes(path):
    report = check(load_case(path))
    assert report.failures == []
    assert {"shape", "finite", "reference", "batching"} <= set(report.findings)
    assert ("expected" in report.findings) == ("expected" in load_yaml(path))
    assert "gradient" in report.findings or path.stem == "embedding_one_hot"


def test_every_op_and_cell_has_a_config():
    configs = [load_yaml(path) for path in CONFIGS]
    assert {name for name, op in all_ops(shipped_only=True).items() if not plugin_of(op)} <= {
        config["op"] for config in configs
    }
    cells = {config.get("options", {}).get("cell") for config in configs}
    assert {path.stem for path in (SHIPPED / "conf/cell").glob("*.yaml")} <= cells


# Variants of other experiments, and published models, whose blocks tests/runner/graph/pretrained checks.
VARIANTS = ("bench_", "search_", "sweep_", "finetune_", "embed_", "pretrained", "transformer_char_large")
QUIET = ["threads=1", "tracking.enabled=false"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith(VARIANTS)])
def test_every_node_of_an_experiment_passes(name, run_cli, request):
    outcome = run_cli(*sample_for(name, request).words, "task=isolate", *QUIET)
    assert outcome.status == 0, outcome.output
    assert outcome.result["metrics"]["isolate/nodes"] >= 3


def test_one_node_of_a_trained_model_runs_no_other_kernels(run_cli, data_root, monkeypatch):
    assert run_cli("+experiment=slots_atis", f"data_root={data_root}", "trainer.max_steps=5", *QUIET).status == 0
    # Kernels run only from a plan, and a node's kernels enter one only through this method.
    planned, build = set(), CompiledGraph._build
    monkeypatch.setattr(
        CompiledGraph, "_build", lambda step, node, *rest: planned.add(node.path) or build(step, node, *rest)
    )
    for inputs in ("generated", "captured"):
        outcome = run_cli("task=isolate", "checkpoint=last", "node=norm", f"isolate.inputs={inputs}", *QUIET)
        assert (outcome.status, outcome.result["metrics"]["isolate/nodes"]) == (0, 1), outcome.output
    assert planned == {"norm"}
