"""What the commands leave in a real store is true."""

import json
import math
import signal
from pathlib import Path

import pytest

from runner.jobs.reporting.callbacks import TrainLogger
from runner.tracking import description
from runner.tracking.description import run_name
from runner.tracking.tracker import Tracker
from tests.runner.tracking.helpers import artifacts, curve, deliver

TABLE = "+experiment=table"
NOTE = "mlflow.note.content"


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    monkeypatch.setattr(Tracker, "figure", lambda self, name, draw: self.text(f"{name}.svg", ""))


def at_step(monkeypatch, step, act):
    on_step = TrainLogger.on_step

    def hooked(self, run):
        if run.step == step:
            act(run)
        on_step(self, run)

    monkeypatch.setattr(TrainLogger, "on_step", hooked)


def table_of(client, run, name):
    table = json.loads(Path(client.download_artifacts(run.info.run_id, name)).read_text())
    return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]


def test_a_resumed_run_keeps_its_notes_and_command_and_no_curve_lies(track, client):
    _, first = track(TABLE, "trainer.max_steps=25")
    client.set_tag(first.info.run_id, NOTE, typed := f"Ask Ann.\n\n{first.data.tags[NOTE]} (on the old data)")
    outcome, run = track("resume=last", "trainer.max_steps=45")
    scores, rest = run.data.tags[NOTE].split("\n\n", 1)
    assert scores.count("valid/loss") == 1 and f"valid/loss {outcome.result['objective']:.4g}" in scores
    assert rest.startswith("Ask Ann.") and "kept model" not in rest
    assert f"{typed.rpartition('Reproduce')[2]}\n\nThen resumed with: ` run " in rest
    assert run.data.tags["command"] == first.data.tags["command"] and "resume=" not in run.data.tags["command"]
    assert [step for step, _ in curve(client, run)] == list(range(1, 46))
    assert [step for step, _ in curve(client, run, "valid/loss")] == [20, 25, 40, 45]
    assert {step for key in run.data.metrics for step, _ in curve(client, run, key)} <= set(range(1, 46))
    for key, value in outcome.result["metrics"].items():
        assert run.data.metrics[f"final/{key}"] == pytest.approx(value)
    assert next(iter(run.data.metrics.items())) == ("best/valid/loss", pytest.approx(outcome.result["objective"]))
    [given] = run.inputs.dataset_inputs
    assert (given.dataset.name, given.dataset.digest) == ("table.csv", run.data.tags["data.fingerprint"])


def test_a_resume_after_a_nan_takes_back_the_abandoned_steps(track, client, config):
    track(TABLE, "optimizer=sgd", "optimizer.lr=0.01", "trainer.max_steps=20")
    _, failed = track("resume=last", "optimizer.lr=30", "trainer.max_steps=39", status=1)
    assert failed.data.tags[NOTE].startswith("**Failed:** the ") and "finite" in failed.data.tags["error"]
    assert max(loss for _, loss in curve(client, failed)) > 1e6
    outcome, run = track("resume=last", "optimizer.lr=0.001")
    assert (run.info.run_id, run.info.status) == (failed.info.run_id, "FINISHED")
    assert "error" not in run.data.tags and "Failed" not in run.data.tags[NOTE]
    points = curve(client, run)
    assert [step for step, _ in points] == list(range(1, 40)) and max(loss for _, loss in points) < 100
    assert curve(client, run, "train/lr")[20:] == [(step, 0.001) for step in range(21, 40)]
    assert run.data.metrics["train/loss"] == points[-1][1]
    next(outcome.folder.glob("tracking/sent-*.json")).unlink()
    assert curve(client, deliver(config, outcome.folder)) == points


def test_a_refused_command_leaves_the_store_as_it_was(track, run, client, config, tmp_path):
    outcome, before = track(TABLE, "trainer.max_steps=2", "hydra.run.dir=done")
    tracked = ("tracking.enabled=true", f"tracking.uri={config.uri}")
    for words in (["resume=done", "seed=5"], ["resume=done", "trainer.monitor=none"], [TABLE, "data.train=none.csv"]):
        run(*words, *tracked, status=2)
        run(*words, *tracked, "hydra.run.dir=done", status=2)
    run(TABLE, "task=isolate", "node=none", *tracked, status=2)
    assert run("task=sync", f"tracking.uri={config.uri}").result["metrics"]["sync/runs"] == 0
    assert [each.to_dictionary() for each in client.search_runs([before.info.experiment_id])] == [
        before.to_dictionary()
    ]


@pytest.mark.parametrize(
    "error, cause", [(MemoryError(), "out of memory"), (OSError(28, "No space", "a_b"), "a_b: No space")]
)
def test_every_failure_has_its_cause(track, monkeypatch, error, cause):
    def fail(curves):
        raise error

    at_step(monkeypatch, 2, fail)
    _, run = track(TABLE, status=1)
    assert run.info.status == "FAILED" and cause in run.data.tags["error"]
    assert run.data.tags[NOTE].startswith(f"**Failed:** {description.plain(cause)}")


def test_a_failure_before_the_first_step_is_on_record(track, monkeypatch):
    def full(*arguments):
        raise MemoryError

    monkeypatch.setattr("runner.training.loop.Trainer.prepare", full)
    _, run = track(TABLE, status=1)
    assert "out of memory" in run.data.tags["error"] and TABLE in run.data.tags["command"]


def test_interrupts_leave_a_resume_command_and_one_save(track, client, monkeypatch):
    for step in (2, 4):
        at_step(monkeypatch, step, lambda run: signal.raise_signal(signal.SIGTERM))
    track(TABLE, status=1)
    outcome, run = track("resume=last", status=1)
    assert run.data.tags[NOTE].count("Interrupted") == 1
    assert run.data.tags[NOTE].startswith(
        f"**Interrupted.** Continue with: ` run resume={outcome.folder.relative_to(Path.cwd())} `"
    )
    assert [name for name in artifacts(client, run) if "step-" in name] == ["checkpoint/checkpoints/step-4.safetensors"]


def test_the_checkpoint_and_isolation_configs_arrive_while_it_trains(track, client, config, monkeypatch):
    seen = []
    at_step(monkeypatch, 21, lambda run: seen.extend(artifacts(client, deliver(config, run.saver.folder.path))))
    track(TABLE, "trainer.max_steps=22")
    assert {"checkpoint/weights.safetensors", "isolation/kind.yaml", "graph.svg"} <= set(seen)


def test_a_run_that_diverges_is_red_and_says_why(track):
    outcome, run = track("+experiment=tags", "optimizer=sgd", "optimizer.lr=1e6", "trainer.max_steps=8")
    assert run.data.tags["diverged"] in outcome.output
    assert (run.info.status, run.data.tags["treadle.status"]) == ("FAILED", "diverged")
    assert run.data.tags[NOTE].startswith("**Diverged:** the loss was ")


def test_each_nodes_health_is_logged_and_drawn_and_the_diagnosis_is_in_the_description(track, client):
    _, run = track("+experiment=mlp_digits", "trainer.epochs=2", "model.nodes.hidden.init={bias:-100}")
    assert [value for _, value in curve(client, run, "nodes/dead/hidden")] == [1, 1]
    assert run.data.metrics["nodes/gradient_norm/hidden"] == 0 < run.data.metrics["nodes/gradient_norm/logits"]
    assert "**Diagnosis:** node 'hidden' is dead" in run.data.tags[NOTE]
    assert "100% dead" in Path(client.download_artifacts(run.info.run_id, "graph.svg")).read_text()


def test_a_resume_leaves_no_error_or_score_of_the_earlier_model(track, client, tmp_path):
    for name, rows in {"easy": "0,a\n1,b\n" * 20, "wrong": "0,b\n1,a\n", "right": "0,a\n1,b\n"}.items():
        (tmp_path / f"{name}.csv").write_text(f"x,label\n{rows}")
    data = ("data.train=easy.csv", "data.label=label", "data.valid=right.csv", "data.test=wrong.csv")
    _, run = track(
        "+experiment=tabular",
        "model=tabular_small",
        "trainer.members=1",
        *data,
        "trainer.max_steps=30",
        "optimizer.lr=0.1",
    )
    assert table_of(client, run, "valid/worst_predictions.json") == [] and run.data.metrics["test/accuracy"] == 0
    page = Path(client.download_artifacts(run.info.run_id, "valid/worst_predictions.html"))
    assert "Every prediction is right" in page.read_text()
    _, run = track("resume=last", "data.test=right.csv")  # which takes no step
    assert run.data.metrics["test/accuracy"] == 1 and "test/accuracy 1" in run.data.tags[NOTE]
    _, run = track("resume=last", "data.test=null", "data.test_fraction=0")
    assert math.isnan(run.data.metrics["test/accuracy"]) and "test/accuracy" not in run.data.tags[NOTE]


def test_an_isolate_run_links_to_the_run_that_it_checked(track):
    outcome, trained = track(TABLE, "trainer.max_steps=2")
    for words in (["checkpoint=last", "node=kind"], [f"isolation_file={outcome.folder}/isolation/kind.yaml"]):
        _, run = track("task=isolate", *words)
        assert run.data.tags["model.run_id"] == trained.info.run_id
        assert f"/runs/{trained.info.run_id}?" in run.data.tags[NOTE]


def test_only_the_parameters_that_train_are_counted(run):
    words = ("+experiment=tags", "trainer.max_steps=1", "model.nodes.embed.frozen=true", "model.nodes.rnn.frozen=true")
    assert "Training 132 parameters (" in run(*words).output  # 4 tags, from 32 features and a bias


def test_names_lead_with_what_differs(track):
    names = [track(TABLE, "trainer.max_steps=1", f"optimizer.lr={lr}")[1].info.run_name for lr in (0.1, 0.2)]
    assert names == [f"optimizer.lr={lr} trainer.max_steps=1 table" for lr in (0.1, 0.2)]


@pytest.mark.parametrize(
    "words, before, name",
    [
        (["seed=1", "data.train=b.csv"], "run seed=1 data.train=a.csv", "data.train=b.csv seed=1 x"),
        (["+experiment=x", "threads=1"], "run +experiment=x", "rnn.size=8 x"),  # its file was edited
        (["seed=1", "model.nodes.rnn.size=8"], "run seed=1", "rnn.size=8 seed=1 x"),
    ],
)
def test_a_name_is_chosen_against_the_run_before(words, before, name):
    params = {"model.nodes.rnn.size": "8", "threads": "1"}
    assert run_name("x", words, params, {"model.nodes.rnn.size": "4", "threads": "2"}, before) == name


def test_isolate_logs_a_verdict_and_a_config_for_every_node(track, client):
    _, run = track(TABLE, "task=isolate")
    rows = table_of(client, run, "isolation.json")
    assert {(row["verdict"], row["tolerance"], row["gradient tolerance"]) for row in rows} == {("pass", 1e-4, 1e-3)}
    assert {f"isolation/{row['node']}.yaml" for row in rows} <= set(artifacts(client, run))
    config = Path(client.download_artifacts(run.info.run_id, "isolation"), "kind.yaml")
    assert track("task=isolate", f"isolation_file={config}")[1].data.metrics["isolate/failed"] == 0


def test_export_and_evaluate_attach_to_the_run_that_trained(track, client):
    from mlflow.pyfunc import load_model

    _, trained = track(TABLE, "trainer.max_steps=3")
    _, source = track("task=export", "checkpoint=last", "output=model")
    assert (source.info, source.data.tags) == (trained.info, trained.data.tags)
    [output] = source.outputs.model_outputs
    logged = client.get_logged_model(output.model_id)
    model = load_model(logged.artifact_location)
    assert (logged.status, logged.source_run_id, output.step) == ("READY", trained.info.run_id, 3)
    assert logged.name == f"table-{trained.info.run_id[:6]}-step-3"
    scores = {metric.key: metric.value for metric in logged.metrics}
    assert scores["valid/loss"] == scores["final/valid/loss"] == trained.data.metrics["best/valid/loss"]
    assert curve(client, source, "valid/loss") == curve(client, trained, "valid/loss")[:1]
    assert model.metadata.signature and model.predict(model.input_example)[0]["sign"]

    outcome, scored = track("task=evaluate", "checkpoint=last")
    assert scored.data.metrics == pytest.approx(outcome.result["metrics"])
    assert scored.data.tags["model.run_id"] == trained.info.run_id and scored.inputs.dataset_inputs
    assert [each.model_id for each in scored.inputs.model_inputs] == [logged.model_id]
    assert "valid/loss" in {metric.key for metric in client.get_logged_model(logged.model_id).metrics}


def test_worst_examples_are_whole_and_say_where_they_came_from(track, client, tmp_path):
    lines = ["text,label", *(f"<b>{n}</b> {'word ' * 150}end{n},{'ab'[n % 2]}" for n in range(40))]
    (tmp_path / "long.csv").write_text("\n".join(lines))
    data = ("data.train=long.csv", "data.text=text", "data.label=label", "data.valid_fraction=0.5")
    _, run = track("+experiment=classify_text", "trainer.members=2", *data, "trainer.max_steps=1")
    assert (rows := table_of(client, run, "valid/worst_predictions.json"))
    for row in rows:
        file, line = row["from"].split(":")
        assert file.endswith("long.csv") and row["input"].endswith(f"end{int(line) - 2}")
    page = Path(client.download_artifacts(run.info.run_id, "valid/worst_predictions.html")).read_text()
    assert "<b>" not in page and rows[0]["input"].split()[-1] in page


def test_worst_images_are_shown(track, client):
    _, run = track("+experiment=mlp_digits", "trainer.max_steps=1")
    page = Path(client.download_artifacts(run.info.run_id, "valid/worst_predictions.html")).read_text()
    assert page.count("data:image/png") == 50
