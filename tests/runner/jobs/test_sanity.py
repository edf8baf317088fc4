"""Training that can't mean anything stops, or says so."""

import numpy as np
import pytest

from runner.store.checkpoint import load_checkpoint

FLAGS = [
    "+experiment=table",
    "data.train=flags.csv",
    "data.fields.y.column=[p,q]",
    "model.nodes.guess.size=2",
    "model.nodes.amount.op=binary_cross_entropy",
]


def write_flags(project, high=1):
    points = np.random.default_rng(0).normal(size=(200, 2))
    rows = (f"{a:.3f},{b:.3f},{high * (a > 1)},{high * (b > 0)},{'up' if a > b else 'down'}\n" for a, b in points)
    (project / "flags.csv").write_text("a,b,p,q,sign\n" + "".join(rows))


def test_flags_are_never_standardised(run, project):
    write_flags(project)
    outcome = run(*FLAGS)
    assert 0 < outcome.result["metrics"]["valid/amount/loss"] < 0.4
    assert load_checkpoint(outcome.folder).schema.fields["y"].mean is None
    run("resume=last", "trainer.epochs=4")
    assert "as the file has it" in run(*FLAGS, "data.fields.y.standardize=true", status=2).output
    write_flags(project, high=5)
    assert "needs targets from 0 to 1" in run(*FLAGS, status=2).output


@pytest.mark.parametrize("split", ["train", "valid", "test"])
def test_a_split_with_no_known_label_is_refused_before_the_first_step(run, project, split):
    run("+experiment=tags", "trainer.max_steps=1")
    (project / "other.txt").write_text("to ADP\nrome PROPN\n\n" * 10)
    outcome = run(
        "checkpoint=last", f"data.{split}=other.txt", *(["data.valid_fraction=0"] * (split == "train")), status=2
    )
    assert f"no 'tags' of the {split} split" in outcome.output and "'PROPN'" in outcome.output
    assert "epoch 1" not in outcome.output


def test_nothing_to_learn_is_refused(run):
    assert "nothing can be learnt" in run("+experiment=text", "model.nodes.loss.weight=0", status=2).output


def test_a_loss_that_blows_up_is_said_to_have_diverged(run):
    wild = ["+experiment=tags", "optimizer=sgd", "trainer.epochs=1"]
    assert "diverged" in run(*wild, "optimizer.lr=1e6").output
    assert "diverged" not in run(*wild).output


def middle(**options):
    words = [f"model.nodes.middle.{key}={value}" for key, value in ({"input": "embed"} | options).items()]
    return ["+experiment=text", "trainer.max_steps=1", "batching=auto", "model.nodes.rnn.input=middle", *words]


@pytest.mark.parametrize(
    ("options", "leaks"),
    [
        ({"op": "recurrence", "cell": "lstm", "size": 16, "direction": "backward"}, True),
        ({"op": "recurrence", "cell": "lstm", "size": 16}, False),
        ({"op": "conv1d", "size": 8}, True),
        ({"op": "conv1d", "size": 8, "causal": True}, False),
        ({"op": "attention", "heads": 1}, True),
        ({"op": "attention", "heads": 1, "causal": True}, False),
        ({"op": "embedding", "size": 8, "input": "next_char"}, True),
    ],
)
def test_a_next_token_loss_that_sees_its_answer_is_refused(run, options, leaks):
    output = run(*middle(**options), status=2 * leaks).output
    assert ("sees its own answer" in output and "node 'middle'" in output) == leaks


@pytest.mark.parametrize("leak", ["model.nodes.hidden.input=y", "data.fields.x.column=[a,y]"])
def test_a_loss_may_read_its_target_only_if_it_says_so(run, leak):
    words = ["+experiment=table", "trainer.max_steps=1", leak]
    refusal = run(*words, status=2).output
    assert "sees its own answer" in refusal and "model.nodes.amount.reconstructs=true" in refusal
    assert "own answer" not in run(*words, "model.nodes.amount.reconstructs=true").output


def test_batch_norm_needs_rows_to_compare(run):
    normed = ["+experiment=table", "trainer.max_steps=1", "model.nodes.logits.input=norm"]
    normed += ["model.nodes.norm.op=batch_norm", "model.nodes.norm.input=hidden"]
    assert "node 'norm'" in run(*normed, "batching.size=1", "trainer.accumulate=8", status=2).output
    assert "not the same as one large batch" in run(*normed, "trainer.accumulate=2").output
    assert "Warning" not in run(*normed).output


def test_a_short_last_window_weighs_as_much_as_it_holds(run, project, logged):
    (project / "short.txt").write_text(("one two three four five.\n" * 100)[: 8 * 16 * 4 + 3])
    run("+experiment=text", "data.train=short.txt", "data.valid_fraction=0", "trainer.epochs=1", "optimizer.lr=0")
    *full, last = logged["train/gradient_norm"].values()
    assert len(full) == 4 and last < min(full) / 3
