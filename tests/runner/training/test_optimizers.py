"""Choosing and defining an optimiser in a config."""

import numpy as np
import pytest

from runner.store.checkpoint import load_checkpoint
from tests.runner.training.runs import assert_same_run, kept

HEAVY_BALL = """lr: 0.05
options: {friction: 0.1}
checks: {friction: 0 < friction <= 1}
state: [v]
equations:
  v: (1 - friction) * prev.v + g
  w: prev.w - lr * v
"""


@pytest.fixture
def file(project):
    (project / "conf" / "optimizer").mkdir(parents=True)
    path = project / "conf" / "optimizer" / "heavy.yaml"
    path.write_text(HEAVY_BALL)
    return path


def test_an_optimizer_of_one_s_own_is_chosen_in_every_way_and_resumes_without_its_file(run, file, project):
    indented = "".join(f"  {line}\n" for line in HEAVY_BALL.splitlines())
    (project / "experiments" / "inline.yaml").write_text(f"defaults: [table]\noptimizer:\n{indented}")
    expected = kept(run("+experiment=table", "optimizer=sgd", "optimizer.lr=0.05", "optimizer.momentum=0.5"))
    for words in (
        ["+experiment=inline", "optimizer.friction=0.5"],
        ["+experiment=table", "optimizer.name=heavy", "optimizer.lr=0.05", "optimizer.options.friction=0.5"],
        ["+experiment=table", "stages.only.optimizer=heavy", "stages.only.optimizer.friction=0.5"],
        ["+experiment=table", "optimizer=heavy", "optimizer.friction=0.5"],
    ):
        whole = run(*words)
        np.testing.assert_equal(kept(whole), expected)
    assert load_checkpoint(whole.folder).config["optimizer"]["name"] == "heavy"
    run(*words, "trainer.epochs=1")
    file.unlink()
    assert_same_run(run("resume=last", "trainer.epochs=3"), whole)
    changed = load_checkpoint(run("checkpoint=last", "optimizer.name=adamw").folder).config["optimizer"]
    assert changed["state"] == ["mean", "squares"] and changed["weight_decay"] == 0.01


@pytest.mark.parametrize(
    ("change", "word", "problem"),
    [
        (("  w:", "  v2:"), "", "heavy.yaml:5: the optimiser has no equation for `w`"),
        (("+ g", "+ grad"), "", "heavy.yaml:6: in the optimiser's equation for v, 'grad' is not defined"),
        (("", ""), "optimizer.friction=2", "needs 0 < friction <= 1"),
        (("", ""), "optimizer.frictoin=1", "Did you mean 'friction'"),
        (("", ""), "optimizer.beta1=0.5", "optimizer=heavy has no use for optimizer.beta1"),
        (("", ""), "optimizer.name=adan", "Did you mean 'adam'"),
    ],
)
def test_a_bad_optimizer_is_refused_at_its_place(run, file, change, word, problem):
    file.write_text(HEAVY_BALL.replace(*change))
    assert problem in run("+experiment=table", "optimizer=heavy", *filter(None, [word]), status=2).output


@pytest.mark.parametrize(("name", "lr"), [("lion", 0.01), ("muon", 0.05)])
def test_the_newer_optimizers_learn_and_resume(run, name, lr):
    words = ("+experiment=tags", f"optimizer={name}", f"optimizer.lr={lr}", "threads=2")
    whole = run(*words, "trainer.epochs=6")
    assert whole.result["metrics"]["valid/accuracy"] > 0.9
    run(*words, "trainer.epochs=2")
    assert_same_run(run("resume=last", "trainer.epochs=6", "threads=2"), whole)
