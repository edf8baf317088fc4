"""Callbacks, and the options of the loop that are seen through them."""

from types import SimpleNamespace

import numpy as np
import pytest

from runner.store.checkpoint import list_saves, load_checkpoint
from runner.tracking.pages import number_text
from runner.training import loop
from runner.training.callback import Callback
from tests.runner.training.runs import assert_same_run, kept, last

PLUGIN = """
import treadle

class Enough(treadle.Callback, name="enough"):
    seen = 0

    def on_validation(self, run, metrics):
        self.seen += 1
        run.log({"seen": self.seen, "size": abs(run.weights["hidden.weight"]).mean()})
        if self.seen == 3:
            run.stop("three are enough")

    def state(self):
        return self.seen

    def set_state(self, state):
        self.seen = state
"""


class Recorder(Callback):
    def __init__(self):
        self.weights = []

    def on_step(self, run):
        self.weights.append(dict(run.weights))


@pytest.fixture
def clock(monkeypatch, callbacks):
    """Each step takes a second."""
    now = SimpleNamespace(seconds=0.0)

    class Tick(Callback):
        def on_step(self, run):
            now.seconds += 1

    monkeypatch.setattr(loop, "_clock", lambda: now.seconds)
    callbacks.append(Tick())
    return now


@pytest.mark.parametrize("members", [1, 2])
def test_a_plug_in_logs_stops_and_keeps_its_state_across_a_resume(run, project, logged, members):
    (project / "enough.py").write_text(PLUGIN)
    words = ("+experiment=table", "plugins=[enough.py]", "trainer.callbacks=[enough]", f"trainer.members={members}")
    epoch = run(*words, "trainer.epochs=1").result["steps"]
    assert "plugins=[FILE]" in run("resume=last", "trainer.callbacks=[enugh]", status=2).output
    stopped = run("resume=last", "plugins=[enough.py]", "trainer.epochs=9")
    assert "three are enough" in stopped.output
    assert (stopped.result["status"], stopped.result["steps"]) == ("finished", 3 * epoch)
    assert list(logged["seen"].values()) == [1, 2, 3]
    assert run("resume=last", "plugins=[enough.py]", "trainer.epochs=4").result["steps"] == 4 * epoch


def test_weights_read_between_steps_are_whole_and_reading_changes_nothing(run, callbacks):
    words = ("+experiment=text", "threads=2", "trainer.max_steps=12")
    plain = run(*words)
    norms = []

    class Norms(Recorder):
        def on_gradients(self, run):
            norms.append(sum(np.square(each).sum() for each in run.gradients.values()))

    callbacks.append(recorder := Norms())
    assert_same_run(run(*words), plain)
    assert len(norms) == 1 and norms[0] > 0
    callbacks.clear()
    np.testing.assert_equal(recorder.weights[4], last(run(*words, "trainer.max_steps=5")))


@pytest.mark.parametrize("words", [["+experiment=table"], ["+experiment=tags", "optimizer=adagrad", "threads=2"]])
def test_the_average_is_what_is_kept_and_training_ignores_it(run, callbacks, words):
    words = [*words, "trainer.max_steps=9"]
    plain = run(*words)
    callbacks.append(recorder := Recorder())
    averaged = run(*words, "trainer.average=0.7")
    np.testing.assert_equal(last(averaged), last(plain))
    shares = 0.7 ** np.arange(9)[::-1]
    for name, array in kept(averaged).items():
        expected = np.average([each[name] for each in recorder.weights], 0, shares)
        np.testing.assert_allclose(array, expected, atol=1e-6)
    assert run("task=evaluate", "checkpoint=last").result["metrics"].items() <= averaged.result["metrics"].items()


def test_weights_set_on_the_best_are_kept_but_not_trained_on(run, callbacks):
    class Shift(Callback):
        def on_best(self, run):
            run.set_weights({"guess.bias": [5.0]})

    words = ("+experiment=table", "model.nodes.guess.frozen=true", "trainer.refit=true")
    plain = run(*words)
    callbacks.append(Shift())
    shifted = run(*words, "trainer.epochs=2")
    assert kept(shifted)["guess.bias"] == 5 and shifted.result["metrics"]["valid/amount/mse"] > 10
    callbacks.clear()
    assert_same_run(run("resume=last", "trainer.epochs=3"), plain)


def test_the_schedule_runs_its_course_in_the_time_that_is_left(run, clock, logged, interrupt_at):
    interrupt_at(12)
    words = ("+experiment=table", "trainer.epochs=1000", "trainer.max_seconds=30", "schedule=linear")
    run(*words, status=1)
    clock.seconds += 1000
    done = run("resume=last")
    assert (done.result["status"], done.result["steps"]) == ("finished", 30)
    assert [logged["train/lr"][step + 1] for step in range(1, 30)] == pytest.approx(0.02 * (1 - np.arange(1, 30) / 30))
    assert "trainer.max_seconds=120" in done.output


def test_a_budget_shortens_a_long_warm_up_and_leaves_time_for_the_refit(run, clock, logged, callbacks):
    callbacks[0].in_refit = True
    words = ("trainer.epochs=1000", "schedule.warmup=500", "trainer.refit=true", "trainer.max_seconds=40")
    assert run("+experiment=table", *words).result["steps"] == 20
    assert logged["train/lr"][5] == pytest.approx(0.02)
    assert clock.seconds == 40


def test_a_budget_that_is_not_reached_changes_nothing(run):
    words = ("+experiment=table", "schedule=cosine", "schedule.warmup=30")
    assert_same_run(run(*words, "trainer.max_seconds=1e5"), run(*words))


def test_a_run_saves_by_the_clock_by_default(run, clock, callbacks):
    saves = []

    class Saves(Callback):
        def on_save(self, run):
            saves.append(int(list_saves(run.saver.folder.path)[0].stem.removeprefix("step-")))

    callbacks.append(Saves())
    run("+experiment=table", "trainer.max_steps=130", "trainer.validate_every=1000")
    assert saves == [60, 120, 130]


@pytest.mark.parametrize("more", [[], ["trainer.average=0.5"], ["trainer.members=2"]])
@pytest.mark.parametrize("steps", [20, 27])  # the end of an epoch, and a closing validation
def test_extending_a_run_never_drops_its_best_weights(run, steps, more):
    first = run("+experiment=table", f"trainer.max_steps={steps}", *more)
    best, score = kept(first), first.result["objective"]
    worse = run("resume=last", "trainer.max_steps=45", "optimizer.lr=30")
    np.testing.assert_equal(kept(worse), best)
    assert worse.result["objective"] == score and load_checkpoint(worse.folder).step == steps


def test_train_loss_is_one_number_in_the_terminal_the_result_and_the_curve(run, logged):
    outcome = run("+experiment=table", "trainer.max_steps=30")
    loss = outcome.result["metrics"]["train/loss"]
    assert logged["train/loss"][30] == loss != logged["train/recent_loss"][30]
    for step in (20, 30):
        assert f"step {step}  train/loss {number_text(logged['train/loss'][step])} " in outcome.output


def test_one_batch_can_be_learnt_by_heart(run):
    outcome = run("+experiment=tags", "trainer.overfit=true", "trainer.epochs=2", "schedule=plateau")
    assert outcome.result["metrics"]["train/loss"] < 0.01 < outcome.result["metrics"]["valid/loss"]
    assert load_checkpoint(outcome.folder).step == outcome.result["steps"] == 200


def test_the_first_examples_train_as_a_file_of_only_those(run, project):
    lines = (project / "table.csv").read_text().splitlines()
    (project / "first.csv").write_text("\n".join(lines[:25]))
    common = (
        "+experiment=table",
        "data.valid_fraction=0",
        "data.fields.x.standardize=false",
        "data.fields.y.standardize=false",
    )
    np.testing.assert_equal(kept(run(*common, "trainer.max_examples=24")), kept(run(*common, "data.train=first.csv")))
