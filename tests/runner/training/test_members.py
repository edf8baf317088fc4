import numpy as np
import pytest
import yaml

import treadle
from runner.training.callback import Callback
from runner.training.folds import _deal
from tests.runner.training.runs import assert_same_run, kept, last

TABLE = ("+experiment=table", "trainer.members=3")


@pytest.fixture
def noise(project):
    """Labels that can only be learnt by heart, from a word that the rows of a group share."""
    random = np.random.default_rng(1)
    rows = [f"w{group},g{group},{label}" for group, label in enumerate(random.choice(["a", "b"], 150)) for _ in "12"]
    (project / "noise.csv").write_text("\n".join(["word,group,label", *rows]))
    nodes = {
        **{f"of_{name}": {"op": "embedding", "input": name, "size": 2} for name in ("word", "twin")},
        "scores": {"op": "add", "input": ["of_word", "of_twin"]},
        "loss": {"op": "cross_entropy", "input": "scores", "target": "label"},
    }
    fields = {"word": {"type": "category"}, "twin": {"type": "category", "column": "word"}, "label": {"type": "class"}}
    data = {"train": "noise.csv", "fields": fields}
    trainer = {"max_steps": 60, "validate_every": 60, "monitor": "accuracy"}
    experiment = {"model": {"nodes": nodes}, "data": data, "optimizer": {"lr": 0.3}, "trainer": trainer}
    (project / "experiments" / "noise.yaml").write_text(yaml.safe_dump(experiment, sort_keys=False))
    return "+experiment=noise", "tracking.enabled=false"


def test_an_ensemble_predicts_the_mean_of_its_members(run):
    model = treadle.load(run(*TABLE).folder)
    x = np.random.default_rng(0).normal(size=(5, 2))
    each = {name: [model.cut(end=f"member{n}.{name}")(x) for n in (1, 2, 3)] for name in ("logits", "guess")}
    probabilities = np.exp(each["logits"]) / np.exp(each["logits"]).sum(-1, keepdims=True)
    whole = model(x)
    np.testing.assert_allclose(np.exp(whole["logits"]), probabilities.mean(0), rtol=1e-4)
    np.testing.assert_allclose(whole["guess"], np.mean(each["guess"], 0), rtol=1e-4, atol=1e-6)
    np.testing.assert_equal(model.cut(end="hidden")(x), model.node("member1.hidden")(x))
    run("task=predict", "checkpoint=last", "input=table.csv", "node=hidden")
    assert not np.allclose(*each["guess"][:2])


@pytest.mark.parametrize(
    "words",
    [
        ["model.nodes.kind.op=focal"],
        ["model.nodes.kind.op=focal", "model.nodes.small={op:loss,input:hidden,formula:'sum(x*x,size)',weight:0.01}"],
    ],
)
def test_losses_in_yaml_have_their_predictions_averaged(run, words):
    trained = run(*TABLE, *words)
    model = treadle.load(trained.folder)
    x = np.random.default_rng(0).normal(size=(5, 2))
    each = [model.cut(end=f"member{n}.kind.predicted")(x) for n in (1, 2, 3)]
    np.testing.assert_allclose(model.cut(end="kind.predicted")(x), np.mean(each, 0), rtol=1e-4)
    assert trained.result["metrics"]["valid/accuracy"] > 0.9
    assert run("task=evaluate", "checkpoint=last", "input=table.csv").result["metrics"]["test/accuracy"] > 0.9
    run("task=predict", "checkpoint=last", "input=table.csv")


def test_a_weight_counts_as_copies_of_its_row(run, project):
    header, *rows = (project / "table.csv").read_text().splitlines()[:31]
    (project / "weighed.csv").write_text(
        "\n".join([f"{header},n", *(f"{row},{at % 3}" for at, row in enumerate(rows))])
    )
    (project / "copied.csv").write_text(
        "\n".join([header, *(row for at, row in enumerate(rows) for _ in range(at % 3))])
    )
    common = (*TABLE, "optimizer=sgd", "batching.size=64", "data.valid_fraction=null")
    common += ("data.fields.x.standardize=false", "data.fields.y.standardize=false")
    weighed = run(*common, "data.train=weighed.csv", "data.valid=weighed.csv", "data.weight=n")
    copied = run(*common, "data.train=copied.csv", "data.valid=copied.csv")
    assert weighed.result["metrics"] == pytest.approx(copied.result["metrics"], rel=1e-3)
    (project / "weighed.csv").write_text(f"{header},n\n{rows[0]},1\n{rows[1]},-1\n")
    assert "weighed.csv:3" in run(*common, "data.train=weighed.csv", "data.weight=n", status=2).output


def test_members_side_by_side_have_the_bits_of_members_in_turn(run):
    assert_same_run(run(*TABLE, "threads=1"), run(*TABLE, "threads=2"))


def test_with_a_validation_file_the_first_member_is_the_single_model(run):
    common = ("+experiment=table", "data.valid=table.csv", "data.valid_fraction=null")
    single = last(run(*common))
    ensemble = run(*common, "trainer.members=2")
    np.testing.assert_equal({name: last(ensemble)[f"member1.{name}"] for name in single}, single)
    evaluated = run("task=evaluate", "checkpoint=last")
    assert "scores that its run got" not in evaluated.output
    assert evaluated.result["metrics"].items() <= ensemble.result["metrics"].items()


@pytest.mark.parametrize(
    "more", [["trainer.members=4"], ["trainer.members=4", "data.group=group"], ["trainer.refit=true"]]
)
def test_no_validation_score_comes_from_rows_that_were_trained_on(run, noise, project, more):
    trained = run(*noise, *more)
    accuracy = trained.result["metrics"]["valid/accuracy"]
    assert accuracy < 0.75
    assert run("task=evaluate", "checkpoint=last", "split=train").result["metrics"]["train/accuracy"] > 0.95
    treadle.load(trained.folder).save(project / "copy")
    for checkpoint in (trained.folder, "copy"):
        assert run("task=evaluate", f"checkpoint={checkpoint}").result["metrics"]["valid/accuracy"] == accuracy


def test_a_run_from_a_checkpoint_never_validates_on_what_that_trained_on(run, noise):
    single = run(*noise).folder
    assert run(f"checkpoint={single}", "trainer.members=3").result["metrics"]["valid/accuracy"] < 0.75
    ensemble = run(*noise, "trainer.members=3").folder
    assert run(f"checkpoint={ensemble}", "seed=5").result["metrics"]["valid/accuracy"] < 0.75
    assert "can't change" in run(f"checkpoint={ensemble}", "trainer.members=2", status=2).output
    refitted = run(*noise, "trainer.refit=true").folder
    assert "has trained on its validation rows" in run(f"checkpoint={refitted}", status=2).output


def test_out_of_fold_scores_give_the_reported_loss(run, callbacks):
    found = []

    class Read(Callback):
        def on_best(self, run):
            found.extend(run.evaluator.raw_scores("valid", run.evaluator.heads[1]))

    callbacks.append(Read())
    metrics = run(*TABLE).result["metrics"]
    assert len(found[0]) == 200
    assert np.square(found[0] - found[1]).mean() == pytest.approx(metrics["valid/amount/loss"], rel=1e-4)


def test_folds_keep_units_whole_and_classes_even():
    units = np.repeat(np.arange(40), 2)
    strata = units % 5 == 0
    folds = _deal(units, strata, 4)
    assert (folds[::2] == folds[1::2]).all()
    assert np.bincount(folds).tolist() == [20] * 4
    assert np.bincount(folds[strata]).tolist() == [4] * 4


@pytest.mark.parametrize(
    "words",
    [
        ["+experiment=text", "threads=2"],
        ["+experiment=trees", "trainer.average=0.9"],
        ["+experiment=tags", "model.nodes.loss.op=crf", "schedule=plateau"],
    ],
)
def test_an_interrupted_ensemble_resumes_to_the_same_bits(run, interrupt_at, words):
    words = [*words, "trainer.members=2", "trainer.epochs=2"]
    whole = run(*words)
    interrupt_at(7)
    assert run(*words, status=1).result["steps"] == 7
    assert_same_run(run("resume=last", *(word for word in words if "threads" in word)), whole)
    assert run("task=evaluate", "checkpoint=last").result["metrics"].items() <= whole.result["metrics"].items()


def test_a_member_that_diverges_is_named(run):
    assert "of member 1 stopped being finite" in run(*TABLE, "optimizer=sgd", "optimizer.lr=1e30", status=1).output


def test_refit_is_a_run_on_all_the_rows_for_the_chosen_epochs(run, project):
    # In one batch, the order of the rows changes only the rounding.
    common = ("+experiment=table", "batching.size=256", "optimizer=sgd", "optimizer.lr=0.05", "schedule=cosine")
    common += ("data.fields.x.standardize=false", "data.fields.y.standardize=false")
    plain = run(*common)
    refitted = run(*common, "trainer.refit=true")
    assert refitted.result["metrics"] == plain.result["metrics"]
    for name, array in kept(run(*common, "data.valid_fraction=0")).items():
        np.testing.assert_allclose(kept(refitted)[name], array, atol=1e-5)
    assert not np.allclose(kept(refitted)["guess.weight"], kept(plain)["guess.weight"], atol=1e-4)


@pytest.mark.parametrize("more", [[], ["trainer.members=2", "trainer.average=0.8"]])
def test_a_refit_resumes_to_the_same_bits_and_gives_way_to_an_extension(run, interrupt_at, more):
    words = ["+experiment=table", "trainer.refit=true", "schedule=plateau", "data.test_fraction=0.1", *more]
    whole = run(*words)
    interrupt_at(9, in_refit=True)
    run(*words, status=1)
    assert_same_run(run("resume=last"), whole)
    assert_same_run(run("resume=last"), whole)
    assert run("task=evaluate", "checkpoint=last").result["metrics"].items() <= whole.result["metrics"].items()
    assert_same_run(run("resume=last", "trainer.epochs=5"), run(*words, "trainer.epochs=5"))
