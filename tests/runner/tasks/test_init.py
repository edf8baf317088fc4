import json

import pytest
import yaml

from runner.base.paths import SHIPPED
from runner.config.json_schema import json_schema
from runner.tasks import TASKS
from tests.tiny import write_tiny


@pytest.fixture(scope="module")
def is_valid():
    validator = pytest.importorskip("jsonschema").Draft7Validator
    validator.check_schema(schema := json.loads(json.dumps(json_schema(TASKS))))
    return lambda text: validator(schema).is_valid(yaml.safe_load(text))


def test_the_project_trains_and_is_never_replaced(run_cli, tmp_path, is_valid):
    write_tiny(tmp_path)
    assert run_cli("task=init").status == 0
    assert all(is_valid((tmp_path / "conf" / name).read_text()) for name in ("config.yaml", "experiment/example.yaml"))
    words = ["trainer=quick", "data.train=tiny.txt", "threads=1", "tracking.enabled=false"]
    assert run_cli(*words).result["steps"] == 20
    assert (
        yaml.safe_load(run_cli("experiment=example", "width=9", "-c", "--resolve").output)["model"]["nodes"]["rnn"][
            "size"
        ]
        == 9
    )
    (tmp_path / "conf/trainer/quick.yaml").write_text("epochs: 1")
    assert run_cli("task=init").status == 2 and (tmp_path / "conf/trainer/quick.yaml").read_text() == "epochs: 1"
    assert run_cli("task=schema", "output=a.json").status == 0
    assert "my_data" in json.loads((tmp_path / "a.json").read_text())["properties"]["data"]["anyOf"][1]["examples"]


def test_the_schema_accepts_a_models_own_ops(is_valid):
    assert is_valid("model: {ops: {mine: {output: x}}, nodes: {a: {op: mine}}}")
    assert is_valid("model.ops.mine: {output: x}\nmodel.nodes.a: {op: mine}")
    assert not is_valid("model: {nodes: {a: {op: mine}}}")


def test_the_schema_accepts_expressions_and_names_beside_numbers(is_valid):
    assert is_valid("data: {label: stars}\nmodel.nodes.a: {op: dropout, rate: progress}")
    assert is_valid("model.nodes.a: {op: recurrence, initial: {h: encoder}}\ntrainer.epochs: 1000 / examples")


def test_the_schema_accepts_every_shipped_experiment(is_valid):
    assert not [path.name for path in (SHIPPED / "experiments").glob("*.yaml") if not is_valid(path.read_text())]


@pytest.mark.parametrize(
    "text",
    [
        "trainer: {epcohs: 1}",
        "trainer.epcohs: 1\nseed: ${a}",
        "trainer.max_steps: many",
        "trainer.epochs: many",
        "sede: 1",
        "task: trian",
        "optimizer: {name: adma}",
        "data.fields.text.lowr: true",
        "model: {nodes: {a: {op: dense, sise: 3}}}",
        "model.nodes.a: {op: dens}",
        "model.nodes.a: {op: dense, bias: high}",
        "model.nodes.a: {op: dropout, rate: high}",
    ],
)
def test_the_schema_finds_mistakes(is_valid, text):
    assert not is_valid(text)
