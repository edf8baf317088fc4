import shlex
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import load_file

from ops.base.errors import RunError
from ops.runtime.pool import pool_of
from runner.jobs.reporting.callbacks import TrainLogger
from runner.store.checkpoint import MODEL, load_checkpoint


def weights(outcome):
    return load_file(outcome.folder / MODEL)


@pytest.mark.parametrize("threads", [1, 2])
def test_the_same_seed_and_threads_give_the_same_bits(run, threads):
    first, again, other = (run("+experiment=text", f"threads={threads}", f"seed={seed}") for seed in (1, 1, 2))
    assert (first.folder / MODEL).read_bytes() == (again.folder / MODEL).read_bytes()
    assert not np.array_equal(weights(first)["rnn.U_i"], weights(other)["rnn.U_i"])


def test_max_steps_overrides_epochs_and_the_curves_are_logged(run, logged):
    outcome = run("+experiment=tags", "batching=padded", "trainer.epochs=1", "trainer.max_steps=25", "schedule=linear")
    assert outcome.result["steps"] == 25
    assert list(logged["train/lr"].values()) == pytest.approx(0.02 * (1 - np.arange(25) / 25))
    assert list(logged["valid/span_f1"]) == [10, 20, 25]
    assert 0 < logged["train/padding"][1] < 1
    assert logged["train/gradient_norm"][1] > 0
    assert logged["train/loss"][25] < logged["train/loss"][1]
    assert "\x1b" not in outcome.output and "\r" not in outcome.output


def test_an_error_between_steps_leaves_no_update_with_the_threads(run, monkeypatch):
    def fail(*arguments):
        assert pool_of(2)._rest is not None
        raise RunError("between steps")

    monkeypatch.setattr(TrainLogger, "on_step", fail)
    assert "between steps" in run("+experiment=text", "threads=2", status=1).output
    assert pool_of(2)._rest is None


def test_accumulating_equals_a_larger_batch(run):
    common = ("+experiment=table", "optimizer=sgd", "optimizer.lr=0.02")
    whole, parts = run(*common, "batching.size=48"), run(*common, "batching.size=16", "trainer.accumulate=3")
    assert whole.result["steps"] == parts.result["steps"] == 12
    for name, array in weights(whole).items():
        np.testing.assert_allclose(weights(parts)[name], array, atol=1e-5)


def test_clipping_bounds_a_step(run):
    common = ("+experiment=table", "trainer.max_steps=1", "optimizer=sgd", "trainer.clip_norm=0.01")
    one, two = (weights(run(*common, f"optimizer.lr={lr}")) for lr in (1, 2))
    assert np.sqrt(sum(np.square(one[name] - two[name]).sum() for name in one)) == pytest.approx(0.01, rel=1e-2)


def test_early_stopping_keeps_and_scores_the_best_weights(run, logged):
    options = ("trainer.epochs=50", "trainer.patience=2", "trainer.monitor=amount/mse", "data.test_fraction=0.1")
    outcome = run("+experiment=table", "optimizer.lr=0.1", *options)
    steps, curve = outcome.result["steps"], logged["valid/amount/mse"]
    best = min(curve, key=curve.get)
    assert len([step for step in curve if best < step <= steps]) == 2
    assert load_checkpoint(outcome.folder).step == best
    assert outcome.result["objective"] == curve[best]
    for name, score in run("task=evaluate", "checkpoint=last").result["metrics"].items():
        assert outcome.result["metrics"][name] == pytest.approx(score)
    assert "test/kind/accuracy" in outcome.result["metrics"]


def test_with_no_validation_the_last_weights_are_kept(run):
    outcome = run("+experiment=table", "data.valid_fraction=0", "trainer.max_steps=30")
    np.testing.assert_equal(weights(outcome), load_checkpoint(outcome.folder, "last").weights)
    assert all(name.startswith("train/") for name in outcome.result["metrics"])


def test_speed_counts_batching_and_steps_but_not_compiling_or_evaluation(run, monkeypatch):
    from ops.network.network import Network
    from runner.batching import Batcher
    from runner.training import loop

    clock = SimpleNamespace(now=0.0, compiling=0.0)
    accumulate, epoch = Network.accumulate, Batcher.epoch

    def slow_step(self, *arguments):
        clock.now += 1 + 500
        clock.compiling += 500
        return accumulate(self, *arguments)

    def slow_batches(self, *args, **options):
        for batch in epoch(self, *args, **options):
            clock.now += 1  # validation's batches too
            yield batch

    monkeypatch.setattr(loop, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(loop, "compile_seconds", lambda: clock.compiling)
    monkeypatch.setattr(Network, "accumulate", slow_step)
    monkeypatch.setattr(Batcher, "epoch", slow_batches)
    assert run("+experiment=table", "trainer.validate_every=7").result["items_per_s"] == 8 / 2

    def slow_write(self, snapshot):
        clock.now += 100
        write(self, snapshot)

    write = loop.Saver.write
    monkeypatch.setattr(loop.Saver, "write", slow_write)
    only_at_the_end = ["trainer.validate_every=1000000", "trainer.checkpoint_seconds=1000000"]
    assert run("+experiment=table", *only_at_the_end).result["items_per_s"] == 8 / 2


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(run):
    good = weights(run("+experiment=table", "optimizer=sgd", "optimizer.lr=0.01", "trainer.epochs=1"))
    bad = run("resume=last", "trainer.epochs=2", "optimizer.lr=1e30", status=1)
    assert "stopped being finite" in bad.output and "Node '" in bad.output
    assert bad.result["status"] == "failed"
    assert list((bad.folder / "isolation").glob("*.yaml"))
    np.testing.assert_equal(load_checkpoint(bad.folder, "last").weights, good)


@pytest.mark.parametrize("more", [[], ["trainer.validate_every=1"]])
def test_a_run_that_diverges_before_its_first_save_keeps_the_steps_it_made(run, more):
    words = ["+experiment=table", "optimizer=sgd", "optimizer.lr=1e30", *more]
    bad = run(*words, status=1)
    saved = load_checkpoint(bad.folder, "last")
    assert saved.step == bad.result["steps"] > 0 and saved.path.name in bad.output
    assert all(np.isfinite(array).all() for array in saved.weights.values())
    assert f"with {saved.step} steps done" in run("resume=last", status=1).output


def test_the_picture_is_logged_before_the_first_step(run, monkeypatch):
    events = []
    monkeypatch.setattr("runner.tracking.tracker.Tracker._start_helper", lambda self: None)
    monkeypatch.setattr("runner.tracking.tracker.Tracker.bytes", lambda self, name, *_, **__: events.append(name))
    monkeypatch.setattr("runner.tracking.tracker.Tracker.ready", lambda self: events.append("training"))
    run("+experiment=table", "trainer.max_steps=1", "tracking.enabled=true")
    assert events.index("graph.svg") < events.index("training")


@pytest.mark.parametrize("word", ["batching=rows", "schedule=plateau"])
def test_a_choice_that_does_not_fit_is_cited_rather_than_its_file(run, word):
    output = run("+experiment=text", "data.valid_fraction=0", word, status=2).output
    assert f"Error: override {word}: " in output and ".yaml" not in output


def test_a_metric_that_the_model_lacks_is_refused_before_training(run):
    outcome = run("+experiment=text", "trainer.monitor=span_f1", status=2)
    assert "perplexity" in outcome.output and outcome.result["steps"] == 0
    for more in ([], ["data.valid_fraction=0"]):
        assert "Did you mean 'accuracy'" in run("+experiment=text", "trainer.monitor=acuracy", *more, status=2).output


def test_the_commands_that_a_run_suggests_work(run):
    output = run("+experiment=text", "trainer.epochs=1", "hydra.run.dir=my run").output
    commands = [shlex.split(line)[1:] for line in output.splitlines() if line.startswith("  run ")]
    assert len(commands) == 3
    for command in commands:
        assert run(*command).result["status"] == "finished"


def test_a_terminal_gets_a_bar(run, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setattr("runner.jobs.reporting.display._on_terminal", lambda: True)
    output = run("+experiment=table", "trainer.epochs=1").output
    assert "━" in output and "items/s" in output and "left" in output


def test_class_weights_may_name_their_labels(run):
    def loss(setting):
        outcome = run("+experiment=table", "trainer.max_steps=2", f"model.nodes.kind.class_weights{setting}")
        return outcome.result["metrics"]["valid/kind/loss"]

    assert loss("=[5,1]") != loss("=[1,5]") == loss("={up: 5}") == loss(".up=5")
    run("resume=last", "model.nodes.kind.class_weights.up=5", "trainer.max_steps=3")
    assert "Did you mean 'up'?" in run("+experiment=table", "model.nodes.kind.class_weights.upp=5", status=2).output


def test_a_tagger_that_monitors_spans_takes_tags_that_have_none(run, project):
    (project / "pos.txt").write_text("dogs N\nbark V\n\n" * 10)
    outcome = run("+experiment=tags", "data.train=pos.txt", "trainer.monitor=span_f1")
    assert "accuracy picks the best" in outcome.output
    assert outcome.result["objective"] == outcome.result["metrics"]["valid/accuracy"]


def test_a_run_that_can_learn_little_says_why(run, project):
    (project / "same.txt").write_text("dogs N\ncats N\n\n" * 10)
    assert "every training label is 'N'" in run("+experiment=tags", "data.train=same.txt").output
    assert "an epoch is one step" in run("+experiment=text", "batching=bucketed", "trainer.epochs=1").output


def test_a_missing_file_is_refused_with_where_to_look(run, project):
    assert "Did you mean tags.txt?" in run("+experiment=tags", "data.train=tag.txt", status=2).output
    assert f"starts from {project}" in run("+experiment=tags", "data.train=corpus/tags.txt", status=2).output
