import json
import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from ops.base.errors import InputError
from runner.config.locate import find_run
from runner.inference.evaluation import Evaluator
from runner.store.checkpoint import MODEL, list_saves, load_checkpoint
from runner.tracking.config import TrackingConfig
from runner.training.loop import Trainer
from tests.runner.training.runs import assert_same_run

ENDLESS = "trainer.max_steps=1000000"


@contextmanager
def started(project, *args):
    command = [sys.executable, "-m", "runner", "threads=1", "hydra.run.dir=run", *args]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.002)


def newest_step(folder):
    saves = list_saves(folder)
    return int(saves[0].stem.removeprefix("step-")) if saves else 0


@pytest.mark.parametrize("experiment", ["text", "tags", "trees"])
def test_a_run_killed_at_random_moments_ends_with_the_same_bits(run, project, experiment):
    options = (f"+experiment={experiment}", "schedule=plateau", "trainer.validate_every=7", "trainer.clip_norm=1")
    folder, chance = project / "run", random.Random(experiment)
    for attempt in range(3):
        arguments = ("resume=run",) if attempt else (*options, ENDLESS, "trainer.checkpoint_every=2")
        goal = newest_step(folder) + chance.randint(1, 12)
        with started(project, *arguments) as process:
            wait_until(lambda goal=goal: newest_step(folder) >= goal, process)
            time.sleep(chance.uniform(0, 0.02))
    end = f"trainer.max_steps={newest_step(folder) + 15}"
    assert_same_run(run("resume=last", end), run(*options, end))


def test_an_ensemble_killed_in_any_stage_ends_with_the_same_bits(run, project):
    options = ("+experiment=table", "trainer.members=2", "trainer.average=0.5", "stages.a.trainer.max_steps=12")
    options += ("stages.a.model.nodes.hidden.frozen=true", "stages.b.optimizer=lion")
    folder = project / "run"
    for goal in (4, 12, 20):
        arguments = ("resume=run",) if folder.exists() else (*options, ENDLESS, "trainer.checkpoint_every=2")
        with started(project, *arguments) as process:
            wait_until(lambda goal=goal: newest_step(folder) >= goal, process)
    end = f"trainer.max_steps={newest_step(folder)}"
    assert_same_run(run("resume=last", end), run(*options, end))


def test_a_run_killed_before_its_first_save_starts_again(run, project):
    older = run("+experiment=tags", "trainer.max_steps=5", "seed=3")
    marker = project / "outputs" / "last.json"
    before = marker.read_text()
    with started(project, "+experiment=table", ENDLESS, "trainer.validate_every=1000000") as process:
        wait_until(lambda: marker.read_text() != before, process)
    assert "has saved no checkpoint" in run("task=evaluate", "checkpoint=last", status=2).output
    resumed = run("resume=last", "trainer.max_steps=9")
    assert "starts again" in resumed.output and resumed.folder != older.folder
    assert_same_run(resumed, run("+experiment=table", "trainer.max_steps=9"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first_and_a_second_process_is_refused(run, project, number):
    with started(project, "+experiment=text", ENDLESS) as process:
        wait_until(lambda: newest_step(project / "run"), process)
        assert "another process is training" in run("resume=run", status=2).output
        process.send_signal(number)
        assert process.wait() == 1
    result = json.loads((project / "run" / "result.json").read_text())
    assert result["status"] == "interrupted" and result["steps"] == newest_step(project / "run")
    end = f"trainer.max_steps={result['steps'] + 5}"
    assert_same_run(run("resume=run", end), run("+experiment=text", end))


def test_a_validation_that_was_interrupted_is_made_on_resuming(run, monkeypatch, logged):
    evaluate = Evaluator.evaluate

    def interrupted(*args):
        signal.raise_signal(signal.SIGTERM)
        return evaluate(*args)

    with monkeypatch.context() as patch:
        patch.setattr(Evaluator, "evaluate", interrupted)
        assert run("+experiment=tags", status=1).result["steps"] == 10
    resumed = run("resume=last")
    assert 10 in logged["valid/loss"]
    assert_same_run(resumed, run("+experiment=tags"))


@pytest.mark.parametrize("first", ["trainer.epochs=1", "trainer.max_steps=7"])
def test_more_epochs_continue_as_if_the_run_had_never_ended(run, project, first):
    options = ("+experiment=table", "optimizer.lr=0.3", "schedule=plateau", "trainer.accumulate=2")
    run(*options, first).folder.rename(project / "moved")
    assert_same_run(run("resume=moved", "trainer.epochs=6"), run(*options, "trainer.epochs=6"))


def test_resuming_a_finished_run_changes_nothing(run):
    finished = run("+experiment=tags", "trainer.max_steps=13")
    for output in ("hydra.run.dir=elsewhere", f"hydra.run.dir={finished.folder}"):
        model = (finished.folder / MODEL).read_bytes()
        again = run(f"resume={finished.folder}", output)
        assert again.result["metrics"] == finished.result["metrics"]
        assert (again.folder / MODEL).read_bytes() == model
    assert "has since been resumed into" in again.output


def test_a_full_disk_fails_the_run_clearly_and_it_resumes_later(run):
    run("+experiment=text", "trainer.epochs=1")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (16_000, limits[1]))  # room for result.json, but not for a save
    try:
        full = run("resume=last", "trainer.epochs=3", status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "disk has space" in full.output and full.result["status"] == "failed"
    assert_same_run(run("resume=last"), run("+experiment=text"))


def test_a_damaged_save_costs_only_the_steps_since_the_one_before(run):
    newest = list_saves(run("+experiment=text", "trainer.epochs=2").folder)[0]
    newest.write_bytes(newest.read_bytes()[:1000])
    resumed = run("resume=last", "trainer.epochs=3")
    assert "is damaged" in resumed.output
    assert_same_run(resumed, run("+experiment=text"))


@pytest.mark.parametrize(
    "change", ["seed=5", "batching.size=4", "optimizer=sgd", "trainer.monitor=accuracy", "model.nodes.drop.rate=0.5"]
)
def test_a_change_that_would_make_it_another_run_is_refused(run, change):
    run("+experiment=tags", "trainer.epochs=1")
    assert "use checkpoint=" in run("resume=last", change, status=2).output
    assert run("resume=last", "trainer.epochs=2").result["steps"] == 20


def test_changed_data_is_noticed(run, project):
    run("+experiment=tags", "trainer.epochs=1")
    data = project / "tags.txt"
    data.write_text(data.read_text().replace("rome", "york"))
    assert "data has changed" in run("resume=last", "trainer.epochs=2", status=2).output
    assert "data has changed" in run("task=evaluate", "checkpoint=last", status=2).output


def test_a_checkpoint_starts_a_new_run_from_its_weights(run):
    trained = run("+experiment=tags")
    tuned = run("checkpoint=last", "trainer.max_steps=1", "optimizer.lr=1e-9")
    assert tuned.result["steps"] == 1
    assert tuned.result["metrics"]["valid/loss"] == pytest.approx(trained.result["metrics"]["valid/loss"], rel=1e-4)


def test_a_resumed_run_is_the_same_run_in_mlflow(run, project):
    from mlflow import MlflowClient

    first = run("+experiment=tags", "trainer.epochs=1", "tracking.enabled=true")
    run_id = first.result["run_id"]
    assert run(f"resume={run_id}", "trainer.epochs=2").result["run_id"] == run_id
    client = MlflowClient(f"sqlite:///{project}/mlflow.db")
    assert sorted(point.step for point in client.get_metric_history(run_id, "train/lr")) == list(range(1, 21))
    assert client.get_run(run_id).data.params["optimizer.lr"] == "0.02"
    artifacts = project / client.download_artifacts(run_id, "", str(project / "experiments"))
    for pattern in ("config.yaml", "graph.*", "isolation/*rnn*.yaml", "valid/confusion.svg", "valid/worst*.json"):
        assert list(artifacts.glob(pattern)), pattern
    assert load_checkpoint(artifacts / "checkpoint", "last").step == 20


def test_relative_data_paths_are_found_from_another_directory(run, project, monkeypatch):
    folder = run("+experiment=tags", "trainer.epochs=1").folder
    monkeypatch.chdir(project / "experiments")
    assert run(f"resume={folder}", "trainer.epochs=2").result["steps"] == 20
    for file in (folder / MODEL, list_saves(folder)[1]):
        assert "valid/loss" in run("task=evaluate", f"checkpoint={file}").result["metrics"]


@pytest.mark.parametrize("typo", ["model.nodes.rnn.sise=3", "data.train=absent.txt", "batching=levels"])
def test_a_refused_command_is_no_run_and_leaves_last_alone(run, typo):
    refused = run("+experiment=tags", typo, status=2)
    assert refused.result["status"] == "failed"
    assert "there is none" in run("resume=last", status=2).output
    assert "holds no training run" in run(f"resume={refused.folder}", status=2).output
    older, newer = (run("+experiment=tags", f"trainer.max_steps={steps}").folder for steps in (1, 2))
    run("+experiment=tags", typo, status=2)
    run(f"resume={older}", typo, status=2)
    assert run("resume=last").folder == newer


def test_bad_input_found_late_keeps_last_only_if_the_run_has_saved(run, monkeypatch):
    def refuse(*arguments):
        raise InputError("the validation split is no good.")

    first = run("+experiment=tags", "trainer.max_steps=1").folder
    monkeypatch.setattr(Trainer, "_evaluate", refuse)
    run("+experiment=tags", status=2)
    assert find_run("last", TrackingConfig()) == first
    saved = run("+experiment=tags", "trainer.checkpoint_every=2", status=2).folder
    assert find_run("last", TrackingConfig()) == saved
