"""A held-out score never comes from training rows, whatever happens to the file between two commands."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treadle

EXPERIMENT = """
model:
  nodes:
    hidden: {op: dense, input: features, size: 64, activation: relu}
    scores: {op: dense, input: hidden, size: label.size}
    loss: {op: auto, input: scores, target: label}
data: {name: tabular, train: noise.csv, test_fraction: 0.25}
optimizer: {name: adam, lr: 0.03}
trainer: {epochs: 3}
tracking: {enabled: false}
"""


def noise(rows, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 12)).round(3)).add_prefix("x")
    return frame.assign(label=random.choice(["yes", "no"], rows), shop=random.integers(20, size=rows))


def held_out(outcome):
    return {key: value for key, value in outcome.result["metrics"].items() if key.startswith(("valid/", "test/"))}


@pytest.fixture
def table(project):
    (project / "experiments" / "noise.yaml").write_text(EXPERIMENT)
    frame = noise(120)
    frame.to_csv(project / "noise.csv", index=False)
    return frame


SPLITS = [[], ["data.folds=3", "data.fold=1"], ["data.group=shop"], ["data.time=x0"], ["data.seed=null", "seed=4"]]


@pytest.mark.parametrize("split", SPLITS, ids=" ".join)
def test_the_runs_own_rows_are_scored_also_after_rows_are_appended(run, table, split):
    trained = run("+experiment=noise", *split)
    assert held_out(run("task=evaluate", "checkpoint=last")) == pytest.approx(held_out(trained))
    run("resume=last", "trainer.epochs=3")
    pd.concat([table, noise(5, seed=1)]).to_csv("noise.csv", index=False)
    assert held_out(run("task=evaluate", "checkpoint=last")) == pytest.approx(held_out(trained))


CHANGES = {
    "shuffled": lambda frame: frame.sample(frac=1, random_state=0),
    "first row deleted": lambda frame: frame[1:],
    "rows put first": lambda frame: pd.concat([noise(5, seed=1), frame]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_file_whose_rows_have_moved_is_refused(run, table, change):
    run("+experiment=noise", "hydra.run.dir=first")
    treadle.load("first").save("saved")
    CHANGES[change](table).to_csv("noise.csv", index=False)
    for words in (["task=evaluate", "checkpoint=first"], ["task=evaluate", "checkpoint=saved"], ["checkpoint=first"]):
        assert "the data has changed" in run(*words, status=2).output
    run("task=evaluate", "checkpoint=first", "input=noise.csv")
    run("checkpoint=first", "data.valid_fraction=0", "data.test_fraction=0")


@pytest.mark.parametrize("change", ["data.seed=1", "data.test_fraction=0.5", "data.folds=3", "data.group=shop"])
def test_held_out_rows_are_not_drawn_again(run, table, change):
    run("+experiment=noise")
    for task in ("evaluate", "train"):
        refusal = run(f"task={task}", "checkpoint=last", change, status=2).output
        assert "can't be chosen again" in refusal or "the data has changed" in refusal


def test_training_on_from_a_checkpoint_keeps_its_held_out_rows_and_takes_new_ones(run, table):
    first = run("+experiment=noise", "hydra.run.dir=first")
    pd.concat([table, noise(30, seed=1)]).to_csv("noise.csv", index=False)
    second = run("checkpoint=first", "optimizer.lr=1e-12", "trainer.epochs=1")
    assert held_out(second) == pytest.approx(held_out(first), rel=1e-4) and "108 train" in second.output
    noise(200, seed=2).to_csv("other.csv", index=False)
    other = run("checkpoint=first", "data.train=other.csv")
    assert "130 train, 20 valid, 50 test" in other.output
    assert held_out(run("task=evaluate", "checkpoint=last")) == pytest.approx(held_out(other))


def split_sizes(run, frame, *words):
    frame.to_csv("noise.csv", index=False)
    sizes = run(*words, "trainer.max_steps=1").output.partition("(examples: ")[2].partition(")")[0]
    return [int(part.split()[0].replace(",", "")) for part in sizes.split(", ")]


@pytest.mark.parametrize("split", [[], ["data.folds=3"]], ids=" ".join)
def test_copies_of_a_row_stay_on_one_side(run, table, split):
    pd.concat([table] * 5).sample(frac=1, random_state=0).to_csv("noise.csv", index=False)
    scores = run("+experiment=noise", "trainer.epochs=25", *split).result["metrics"]
    assert scores["test/accuracy"] < 0.75
    assert all(size % 5 == 0 for size in split_sizes(run, pd.concat([table[:53]] * 5), "+experiment=noise", *split))


def test_copies_of_a_text_stay_on_one_side(run):
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(list("abcdefghij"), 8)) for _ in range(43)]
    frame = pd.DataFrame({"text": texts, "label": random.choice(["a", "b"], 43)})
    Path("experiments/texts.yaml").write_text(
        "model: {nodes: {embed: {op: embedding, input: text, size: 8}, pool: {op: pool, input: embed, mode: mean},\n"
        "  scores: {op: dense, input: pool, size: label.classes}, loss: {op: auto, input: scores, target: label}}}\n"
        "data: {name: table, train: noise.csv}\ntracking: {enabled: false}\n"
    )
    assert split_sizes(run, pd.concat([frame] * 7), "+experiment=texts") == [39 * 7, 4 * 7]


@pytest.mark.parametrize("values", [(2, 2), (3, 4, 5), (60,)])
def test_rows_that_are_few_and_so_repeat_are_split_as_any_others(run, table, values):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({f"x{at}": random.integers(count, size=1000) / 2 for at, count in enumerate(values)})
    frame["label"] = np.where(frame.x0 > 0, "yes", "no")
    assert split_sizes(run, frame, "+experiment=noise") == [650, 100, 250]


def test_copies_that_differ_in_case_or_spacing_stay_on_one_side(run, table):
    plain = table[:53].assign(town=["New York", "Paris"] * 26 + ["Rome"])
    spellings = [plain, plain.assign(town=plain.town.str.upper()), plain.assign(town=plain.town.str.replace(" ", "  "))]
    assert split_sizes(run, pd.concat(spellings), "+experiment=noise") == [35 * 3, 5 * 3, 13 * 3]


@pytest.mark.parametrize("members", [1, 3])
def test_copies_in_different_groups_give_nothing_away(run, table, members):
    copies = pd.concat([table] * 3)
    copies.assign(shop=np.random.default_rng(1).integers(20, size=len(copies))).to_csv("noise.csv", index=False)
    outcome = run("+experiment=noise", "data.group=shop", "trainer.epochs=25", f"trainer.members={members}")
    assert "copies of held-out ones" in outcome.output
    assert max(held_out(outcome)[f"{split}/accuracy"] for split in ("valid", "test")) < 0.75


@pytest.mark.parametrize("setting", ["trainer.members=1", "trainer.members=3", "trainer.refit=true"])
def test_trained_rows_are_known_in_any_file(run, table, setting, capfd):
    run("+experiment=noise", setting, "hydra.run.dir=first")
    pd.concat([noise(20, seed=1), table[::-1]]).to_csv("more.csv", index=False)
    noise(120, seed=2).to_csv("new.csv", index=False)
    Path("noise.csv").unlink()
    assert "can't be held out" in run("checkpoint=first", "data.train=more.csv", status=2).output
    run("checkpoint=first", "data.train=new.csv", "hydra.run.dir=second")
    assert "has trained on" in run("task=evaluate", "checkpoint=second", "input=more.csv").output
    assert "has trained on" not in run("task=evaluate", "checkpoint=first", "input=new.csv").output
    treadle.load("first").evaluate(table)
    assert "has trained on" in capfd.readouterr().err


def test_a_test_file_of_training_rows_is_named_unless_rows_repeat_by_chance(run, table):
    table[:40].to_csv("test.csv", index=False)
    words = ["+experiment=noise", "data.test=test.csv", "data.test_fraction=null"]
    assert "has trained on" in run(*words).output
    for seed, name in enumerate(["noise.csv", "test.csv"]):
        noise(300, seed)[["x0", "x1", "label"]].round(0).to_csv(name, index=False)
    assert "has trained on" not in run(*words).output


def test_a_refit_on_a_validation_file_is_warned_of_only_where_it_leaks(run, table):
    noise(40, seed=1).to_csv("valid.csv", index=False)
    words = ["+experiment=noise", "data.valid=valid.csv", "data.test_fraction=null", "trainer.refit=true"]
    first = run(*words)
    resumed = run("resume=last")
    assert held_out(resumed) == held_out(first)
    for outcome in (first, resumed, run("resume=last", "trainer.epochs=4")):
        assert "has trained on" not in outcome.output
    assert "40 test examples" in run(*words, "data.test=valid.csv").output


@pytest.mark.parametrize("setting", ["trainer.members=3", "trainer.refit=true"])
def test_stored_scores_are_not_taken_for_those_of_another_precision(run, table, setting):
    run("+experiment=noise", setting)
    words = ["task=evaluate", "checkpoint=last"]
    assert "stored scores don't show" in run(*words, "precision=int8").output
    assert "stored scores" not in run(*words).output + run(*words, "precision=int8", "split=test").output


def test_more_training_is_suggested_unless_the_model_has_long_been_overfitting(run, table):
    assert "resume=" not in run("+experiment=noise", "trainer.epochs=30").output
    assert "resume=" in run("+experiment=noise", "trainer.epochs=30", "data.valid_fraction=0").output


def test_a_stray_label_joins_its_class_or_is_named(run, table):
    table.loc[:9, "label"] = ["no.", "no;", *table.label[2:10]]
    table.to_csv("noise.csv", index=False)
    outcome = run("+experiment=noise", "data.test_fraction=0", "data.valid_fraction=0")
    assert "'no.' is read as 'no'" in outcome.output
    assert list(treadle.load("last").vocabulary("label")) == ["no", "yes"]
    table.loc[0, "label"] = "Response"
    table.to_csv("noise.csv", index=False)
    assert "only one training row has the class 'Response'" in run("+experiment=noise").output
