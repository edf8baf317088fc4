import json
import statistics

import pytest

from runner.base.yaml_files import load_yaml
from runner.tracking import store
from tests.tiny import TINY, job_results, write_tiny

optuna = pytest.importorskip("optuna")
SEARCH = ("-m", *TINY, "hydra/sweeper=optuna")
RATES = "optimizer.lr=tag(log,interval(1e-5,1e-1))"


@pytest.fixture(autouse=True)
def tiny(tmp_path, monkeypatch):
    write_tiny(tmp_path)
    monkeypatch.setattr("runner.sweeps.summary.report_page", lambda *given: b"")  # it takes longer than the jobs
    monkeypatch.setattr("runner.sweeps.summary.figure_png", lambda draw: b"")


def configs(folder):
    return {path.parent.parent.name: load_yaml(path) for path in folder.glob("*/.hydra/config.yaml")}


def test_a_search_survives_failures(run_cli):
    space = ["optimizer=sgd", "optimizer.lr=choice(0.1,-1)", "optimizer.momentum=interval(0.1,0.9)"]
    sweep = run_cli(*SEARCH, *space, "hydra.sweeper.n_trials=5")
    assert sweep.status == 0 and sweep.result["failures"] and len(job_results(sweep.folder)) == 5
    assert load_yaml(sweep.folder / "optimization_results.yaml")["best_value"] == sweep.result["ranking"][0]["mean"]


def test_a_resumed_search_proposes_what_an_unbroken_one_does(run_cli):
    words = [*SEARCH, RATES, "hydra.sweeper.sampler.n_startup_trials=2"]
    whole = run_cli(*words, "hydra.sweeper.n_trials=6", "hydra.sweep.dir=whole")
    run_cli(*words, "hydra.sweeper.n_trials=3", "hydra.sweep.dir=parts")
    parts = run_cli("-m", "resume=parts", "hydra.sweeper.n_trials=6")
    assert parts.result["trials"] == whole.result["trials"] and parts.output.count("Already finished") == 3
    assert len({trial["optimizer.lr"] for trial in whole.result["trials"]}) == 6


def test_a_search_whose_record_lists_no_trials_keeps_its_jobs(run_cli):
    """Version 0.1 stored none, and its Optuna proposed others than today's."""
    first = run_cli(*SEARCH, RATES, "optimizer=sgd,adam", "hydra.sweeper.n_trials=2")
    record = {key: value for key, value in first.result.items() if key != "trials"}
    (first.folder / "sweep.json").write_text(json.dumps(record))
    again = run_cli("-m", "resume=last", "hydra.sweeper.n_trials=3", "hydra.sweeper.sampler.seed=5")
    assert again.result["trials"][:2] == first.result["trials"] and len(job_results(first.folder)) == 3


@pytest.mark.parametrize("seeds", [["hydra.sweeper.seeds=2", "seed=3"], ["seed=3,4"]])
def test_a_trial_is_the_mean_over_its_seeds(run_cli, seeds):
    sweep = run_cli(*SEARCH, RATES, *seeds, "hydra.sweeper.n_trials=2")
    jobs, scores = job_results(sweep.folder), {}
    for name, config in configs(sweep.folder).items():
        scores.setdefault(config["optimizer"]["lr"], {})[config["seed"]] = jobs[name]["objective"]
    assert [sorted(by_seed) for by_seed in scores.values()] == [[3, 4]] * 2
    mean, rate = min((statistics.fmean(by_seed.values()), rate) for rate, by_seed in scores.items())
    best = load_yaml(sweep.folder / "optimization_results.yaml")
    assert (best["best_value"], best["best_params"]) == (pytest.approx(mean), {"optimizer.lr": rate})
    assert [row["runs"] for row in sweep.result["ranking"]] == [2, 2]


def test_values_are_matched_by_name_and_a_file_of_settings_is_kept_to(run_cli, tmp_path):
    (tmp_path / "conf/hydra/sweeper").mkdir(parents=True)
    mine = "defaults: [optuna]\nn_trials: 3\ndirection: maximize\nparams:\n  optimizer.lr: interval(0.001, 0.002)"
    (tmp_path / "conf/hydra/sweeper/mine.yaml").write_text(mine)
    sweep = run_cli("-m", *TINY, "hydra/sweeper=mine", "optimizer.weight_decay=interval(0.6,0.8)")
    losses = {name: job["objective"] for name, job in job_results(sweep.folder).items()}
    trained = configs(sweep.folder)[max(losses, key=losses.get)]["optimizer"]
    best = load_yaml(sweep.folder / "optimization_results.yaml")["best_params"]
    assert len(losses) == 3 and best == {f"optimizer.{key}": trained[key] for key in ("lr", "weight_decay")}


def test_a_stored_study_gets_each_trial_once_and_teaches_the_next_sweep(run_cli):
    words = [*SEARCH, RATES, "hydra.sweeper.storage=sqlite:///study.db", "hydra.sweeper.study_name=mine"]
    run_cli(*words, "hydra.sweeper.n_trials=1")
    run_cli("-m", "resume=last", "hydra.sweeper.n_trials=2")
    assert run_cli(*words, "hydra.sweeper.n_trials=1").status == 0
    trials = optuna.load_study(study_name="mine", storage="sqlite:///study.db").trials
    assert len(trials) == len({trial.params["optimizer.lr"] for trial in trials}) == 3


def test_the_grid_sampler_visits_each_point_once_and_a_range_leaves_out_its_end(run_cli):
    sweep = run_cli(*SEARCH, "hydra/sweeper/sampler=grid", "trainer.max_steps=range(1,3)", "trainer.clip_norm=null,1")
    found = [(each["trainer"]["max_steps"], each["trainer"]["clip_norm"]) for each in configs(sweep.folder).values()]
    assert sorted(found, key=str) == [(1, 1), (1, None), (2, 1), (2, None)]


@pytest.mark.parametrize("sampler", ["random", "cmaes", "nsgaii"])
def test_each_sampler_runs(run_cli, tmp_path, sampler):
    (tmp_path / "space.py").write_text("def more(config, trial):\n    trial.suggest_int('trainer.max_steps', 1, 2)\n")
    words = [f"hydra/sweeper/sampler={sampler}", "hydra.sweeper.custom_search_space=space.more"]
    sweep = run_cli(*SEARCH, RATES, *words, "hydra.sweeper.n_trials=2", "hydra.sweeper.n_jobs=1")
    assert sweep.status == 0 and [job["steps"] <= 2 for job in job_results(sweep.folder).values()] == [True] * 2


@pytest.mark.parametrize(
    "words, message",
    [
        (["seed=0,1,2"], "needs something to search"),
        ([RATES, "seed=0,1", "hydra.sweeper.seeds=2"], "not both"),
        ([RATES, "hydra.sweeper.n_trials=0"], "n_trials must be"),
        ([RATES, "hydra.sweeper.prune=maybe"], "true or false"),
        ([RATES, "hydra.sweeper.direction=up"], "minimize or maximize"),
        ([RATES, "hydra.sweeper.storage=nothing://here"], "can't open hydra.sweeper.storage"),
        ([RATES, "hydra/sweeper/sampler=grid"], "not an interval"),
        (["optimizer.lr=tag(log,interval(0,1))"], "optimizer.lr"),
    ],
)
def test_a_bad_search_is_refused(run_cli, words, message):
    sweep = run_cli(*SEARCH, *words)
    assert sweep.status == 2 and message in sweep.output and "Traceback" not in sweep.output


PRUNED = [*SEARCH, "optimizer.lr=1e-2,2e-2,3e-2,1e-6,1e-7", "trainer.max_steps=16", "hydra.sweeper.prune=true"]
PRUNED += ["hydra/sweeper/sampler=grid", "hydra.sweeper.n_jobs=1", "hydra.sweeper.sampler.seed=1"]


def test_poor_trials_stop_early_and_pruning_changes_no_weight(run_cli):
    sweep = run_cli(*PRUNED, "hydra.sweeper.seeds=2")
    jobs, trained = job_results(sweep.folder), configs(sweep.folder)
    pruned = [name for name, job in jobs.items() if job["status"] == "pruned"]
    assert sweep.status == 0 and pruned and f"{len(pruned)} were pruned" in sweep.output
    assert all(jobs[name]["steps"] <= 8 and "the best trials had" in jobs[name]["error"] for name in pruned)
    assert len(jobs) == 10 - len(pruned) and len(sweep.result["ranking"]) == 5 - len(pruned)
    assert sweep.result["ranking"][0]["config"] == "optimizer.lr=0.03"
    assert run_cli("-m", "resume=last").status == 0 and job_results(sweep.folder) == jobs

    assert run_cli("-m", "resume=last", "hydra.sweeper.prune=false").status == 0
    assert [job["steps"] for job in job_results(sweep.folder).values()] == [16] * 10
    alone = run_cli(*TINY, "trainer.max_steps=16", f"optimizer.lr={trained[pruned[0]]['optimizer']['lr']}")
    assert job_results(sweep.folder)[pruned[0]]["objective"] == alone.result["objective"]


def test_a_search_over_a_later_stage_is_pruned_in_that_stage(run_cli):
    words = [word.replace("optimizer.lr=", "stages.late.optimizer.lr=") for word in PRUNED]
    stages = ["stages.early.trainer.max_steps=2", "stages.late.trainer.max_steps=16"]
    jobs = job_results(run_cli(*words[: len(SEARCH)], *stages, *words[len(SEARCH) :]).folder).values()
    pruned = [job["steps"] for job in jobs if job["status"] == "pruned"]
    assert pruned and all(2 < steps <= 10 for steps in pruned)


@pytest.mark.slow
def test_pruned_trials_in_other_processes_are_marked_in_mlflow(run_process, tmp_path):
    words = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "hydra.sweeper.n_jobs=2", "tracking.enabled=true"]
    sweep = run_process(*PRUNED, *words)
    assert sweep.status == 0, sweep.output
    client = store.open_client(f"sqlite:///{tmp_path}/mlflow.db")
    pruned = [client.get_run(job["run_id"]) for job in job_results(sweep.folder).values() if job["status"] == "pruned"]
    assert {(run.info.status, run.data.tags["treadle.status"]) for run in pruned} == {("KILLED", "pruned")}
    assert pruned[0].data.tags["mlflow.note.content"].startswith("**Pruned:** valid/loss was")
