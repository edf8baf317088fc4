import numpy as np
import pytest

from runner.store.checkpoint import load_checkpoint
from runner.training.callback import Callback
from tests.runner.training.runs import assert_same_run, kept

STAGED = """
defaults: [table]
stages:
  head:
    model.nodes.hidden.frozen: true
    model.nodes.amount.weight: 0
    optimizer.lr: 0.05
    trainer.epochs: 1
  whole: {optimizer: sgd, optimizer.lr: 0.01, schedule: linear, batching.size: 16, trainer.epochs: 2}
"""


@pytest.fixture
def staged(project):
    (project / "experiments" / "staged.yaml").write_text(STAGED)
    return "+experiment=staged"


def test_stages_freeze_and_unfreeze_on_one_curve(run, staged, callbacks, logged):
    starts = {}

    class Starts(Callback):
        def on_stage(self, run):
            starts[run.stage_name] = dict(run.weights)

    callbacks.append(Starts())
    outcome = run(staged, "stages.head.optimizer.lr=0.04")
    for name, changes in {"hidden.weight": False, "guess.weight": False, "logits.weight": True}.items():
        assert np.array_equal(starts["head"][name], starts["whole"][name]) != changes
    assert not np.array_equal(kept(outcome)["hidden.weight"], starts["whole"]["hidden.weight"])
    assert list(logged["train/lr"].values()) == pytest.approx([0.04] * 20 + list(0.01 * (1 - np.arange(20) / 20)))
    assert list(logged["train/stage"].values()) == [1] * 20 + [2] * 20
    assert list(logged["valid/loss"]) == [20, 30, 40]
    assert run("task=evaluate", "checkpoint=last").result["metrics"].items() <= outcome.result["metrics"].items()
    assert "stages.whole.trainer.epochs=4" in outcome.output
    assert run("resume=last", "stages.whole.trainer.epochs=4").result["steps"] == 60
    assert run("resume=last", "stages.more.trainer.max_steps=3").result["steps"] == 63
    assert "can't change" in run("resume=last", "stages.head.batching.size=4", status=2).output
    assert "only add stages" in run("resume=last", "stages.head=null", status=2).output


@pytest.mark.parametrize("step", [7, 20, 27])
@pytest.mark.parametrize("more", [[], ["trainer.members=2", "trainer.average=0.5", "trainer.refit=true"]])
def test_a_run_resumes_in_any_stage_to_the_same_bits(run, staged, interrupt_at, step, more):
    whole = run(staged, "stages.whole.trainer.epochs=3", *more)
    interrupt_at(step)
    run(staged, "stages.whole.trainer.epochs=3", *more, status=1)
    assert_same_run(run("resume=last"), whole)


def test_numbers_are_expressions_of_the_stage_s_own_steps(run, staged, logged, project):
    formula = "stages.whole.schedule.formula='where(epoch < 1, 1 + step, progress)'"
    run(staged, "stages.whole.schedule=constant", formula, "stages.whole.optimizer.lr=${optimizer.lr}")
    factors = [*range(1, 11), *np.arange(10, 20) / 20]
    assert list(logged["train/lr"].values())[20:] == pytest.approx(0.02 * np.array(factors))
    assert "start at 0" in run("+experiment=table", "schedule.formula=1/step", status=2).output
    assert "'steps'" in run("+experiment=table", "schedule.formula=steps", status=2).output
    late = ("+experiment=table", "model.nodes.amount.weight='step >= 5'", "data.valid_fraction=0")
    guesses = [kept(run(*late, f"trainer.max_steps={steps}"))["guess.weight"] for steps in (1, 5, 6)]
    assert np.array_equal(*guesses[:2]) and not np.array_equal(*guesses[1:])


def test_max_steps_bounds_each_stage(run, staged):
    assert run(staged, "trainer.max_steps=3").result["steps"] == 6


def test_a_stage_that_does_harm_is_not_kept(run, staged):
    outcome = run(
        staged, "stages.whole.optimizer=adam", "stages.whole.optimizer.lr=30", "stages.whole.schedule=constant"
    )
    assert load_checkpoint(outcome.folder).step == 20


def test_a_stage_trains_on_its_own_file_but_never_on_held_out_rows(run, staged, project):
    rows = (project / "table.csv").read_text()
    (project / "more.csv").write_text(rows + "".join(f"{n},0,{n},up\n" for n in range(1, 17)))
    outcome = run(staged, "stages.head.data.train=more.csv")
    assert "40 examples are left out" in outcome.output and outcome.result["steps"] == 22 + 20
    (project / "more.csv").write_text(rows)
    assert "the data has changed" in run("resume=last", status=2).output


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("model.nodes.hidden.size: 3", "can't change model.nodes.hidden.size"),
        ("model.nodes.hiden.frozen: true", "Did you mean 'hidden'"),
        ("data.fields.x.standardize: false", "can't change data.fields"),
        ("seed: 3", "can't change seed"),
        ("trainer.members: 3", "for the whole run"),
        ("trainer.epoch: 3", "Did you mean 'epochs'"),
        ("trainer.monitor: bleu", "bleu"),
        ("optimizer: nothing", "no file conf/optimizer/nothing.yaml"),
        ("batching: levels", "is for trees"),
    ],
)
def test_a_bad_stage_is_refused_at_its_line_before_the_first_step(run, project, line, problem):
    (project / "experiments" / "bad.yaml").write_text(f"defaults: [table]\nstages:\n  one: {{}}\n  two:\n    {line}\n")
    outcome = run("+experiment=bad", status=2)
    assert problem in outcome.output and "bad.yaml:" in outcome.output and "epoch 1" not in outcome.output


@pytest.mark.parametrize("choice", ["optimizer", "optimizer.name"])
def test_a_stages_own_files_are_stored_with_the_run(run, staged, project, choice):
    files = {
        project / "conf/optimizer/signs.yaml": "lr: 0.01\nequations:\n  w: prev.w - lr * sign(g)\n",
        project / "conf/schedule/gentle.yaml": "name: constant\nwarmup: 5\n",
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    first = run(staged, f"stages.head.{choice}=signs", "stages.head.schedule=gentle")
    for path in files:
        path.unlink()
    assert_same_run(first, run(f"rerun={first.folder}"))
    assert run(f"resume={first.folder}", "stages.whole.trainer.epochs=3").result["steps"] == 50


def test_a_sweep_runs_again_when_a_stages_own_file_changes(run_cli, staged, project):
    path = project / "conf/schedule/gentle.yaml"
    path.parent.mkdir(parents=True)
    words = ["-m", staged, "seed=0", "stages.head.schedule=gentle", "hydra.sweep.dir=sweep", "tracking.enabled=false"]
    for warmup, jobs in [(5, 1), (5, 1), (6, 2)]:
        path.write_text(f"name: constant\nwarmup: {warmup}\n")
        assert run_cli(*words, "threads=1").status == 0
        assert len(list((project / "sweep").glob("*/result.json"))) == jobs


@pytest.mark.parametrize("forecasts", [True, False])
def test_a_stages_own_file_never_gives_it_the_held_out_end(run, project, callbacks, forecasts):
    rows = "shop,day,sales,x\n" + "".join(f"a,{day},{day * 37 % 101},{day / 7}\n" for day in range(100))
    (project / "sales.csv").write_text(rows)
    (project / "all.csv").write_text(rows)
    stages = []

    class Stages(Callback):
        def on_start(self, run):
            stages.extend(run.stages)

    callbacks.append(Stages())
    forecast = ["+experiment=forecast", "data.series=shop", "data.target=sales", "data.horizon=3"]
    words = forecast if forecasts else ["+experiment=tabular", "data.label=sales"]
    words += ["data.train=sales.csv", "data.time=day", "trainer.members=1", "trainer.refit=false"]
    run(*words, "trainer.max_steps=1", "stages.own.data.train=all.csv", "stages.plain.optimizer.lr=1e-3")
    own, plain = stages
    if forecasts:
        assert own.examples.origins[own.usable].max() + 3 == plain.examples.ends[0] < 100
    else:
        assert len(own.usable) == plain.examples.count < 100
