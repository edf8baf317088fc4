import csv
import statistics

import pytest

from runner.base.yaml_files import load_yaml
from tests.tiny import TINY, job_results, write_tiny


@pytest.fixture(autouse=True)
def tiny(tmp_path):
    write_tiny(tmp_path)


def saved_at(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/weights.safetensors")}


def test_a_grid_is_ranked_over_seeds_and_survives_failures(run_cli):
    sweep = run_cli("-m", *TINY, "optimizer=sgd", "optimizer.lr=1e38,1e-3,1,-1", "seed=1,2")
    jobs = job_results(sweep.folder)
    assert sweep.status == 1 and len(jobs) == 8
    assert [row["config"] for row in sweep.result["ranking"]] == ["optimizer.lr=1", "optimizer.lr=0.001"]
    losses = [jobs[number]["metrics"]["valid/loss"] for number in "45"]
    best = sweep.result["ranking"][0]
    assert (best["mean"], best["deviation"]) == pytest.approx((statistics.mean(losses), statistics.stdev(losses)))
    assert len(sweep.result["failures"]) == 4 and all(f["error"] in sweep.output for f in sweep.result["failures"])
    with (sweep.folder / "ranking.csv").open(encoding="utf-8-sig") as file:
        assert [row["rank"] for row in csv.DictReader(file)] == ["1", "2", "", "", "", ""]
    assert (sweep.folder / "ranking.png").read_bytes().startswith(b"\x89PNG")


def test_a_sweep_file_needs_no_flag_and_yields_to_the_command_line(run_cli, tmp_path):
    params = "hydra.sweeper.params:\n  model.nodes.rnn.size: [3, 5]\n  seed: range(3)\n"
    write_tiny(tmp_path, "grid", "defaults: [tiny]\n" + params)
    excluded = "hydra.job.config.override_dirname.exclude_keys=[experiment,threads,tracking.enabled]"
    sweep = run_cli(*TINY, "+experiment=grid", "seed=7", excluded, "hydra.sweep.subdir=${hydra.job.override_dirname}")
    assert sweep.status == 0 and list(job_results(sweep.folder)) == [
        "model.nodes.rnn.size=3,seed=7",
        "model.nodes.rnn.size=5,seed=7",
    ]


def test_groups_and_paths_are_swept_too(run_cli, tmp_path):
    (tmp_path / "é b.txt").write_text("abc " * 200)
    sweep = run_cli("-m", *TINY, "data.train=tiny.txt,é b.txt", "optimizer=sgd,adam")
    assert sweep.status == 0 and len(sweep.result["ranking"]) == 4
    assert "data.train=é b.txt optimizer=sgd" in [row["config"] for row in sweep.result["ranking"]]


def test_running_again_skips_what_is_finished_in_any_order(run_cli):
    first = run_cli("-m", *TINY, "seed=1,2", "hydra.sweep.dir=s")
    before = saved_at(first.folder)
    again = run_cli("-m", *TINY, "seed=3,2,1", "hydra.sweep.dir=s")
    assert again.result["ranking"][0]["runs"] == 3 and before.items() < saved_at(first.folder).items()
    before = saved_at(first.folder)
    assert run_cli("-m", "resume=last").result == run_cli("resume=s").result == again.result
    assert saved_at(first.folder) == before
    changed = run_cli("-m", "resume=s", "optimizer.lr=0.1")
    assert len(job_results(changed.folder)) == 6


@pytest.mark.parametrize(
    "words, message",
    [
        (["trainer.epcohs=1,2"], "Did you mean 'epochs'"),
        (["model.nodes.rnn.sise=1,2"], "Did you mean 'size'"),
        (["optimizer.lr=interval(0,1)"], "hydra/sweeper=optuna"),
        (["seed=range(1000000000)"], "10,000 jobs"),
        (["resume=last"], "it is missing"),
    ],
)
def test_a_fault_in_every_job_is_bad_input(run_cli, words, message):
    sweep = run_cli("-m", *TINY, *words)
    assert sweep.status == 2 and message in sweep.output and "Traceback" not in sweep.output


def test_optuna_survives_divergence_and_replays_its_trials(run_cli):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    space = ["optimizer=sgd", "optimizer.lr=choice(0.1,1e38)", "optimizer.momentum=interval(0.1,0.9)"]
    sweep = run_cli("-m", *TINY, *space, "hydra/sweeper=optuna", "hydra.sweeper.n_trials=12")
    assert sweep.status == 0 and sweep.result["failures"] and len(job_results(sweep.folder)) == 12
    assert str(sweep.result["ranking"][0]["mean"]) in (sweep.folder / "optimization_results.yaml").read_text()
    again = run_cli("-m", "resume=last")
    assert again.result["ranking"] == sweep.result["ranking"] and len(job_results(sweep.folder)) == 12


def test_optuna_matches_values_by_name_and_keeps_to_what_is_set(run_cli, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    (tmp_path / "conf/hydra/sweeper").mkdir(parents=True)
    mine = "defaults: [optuna]\nn_trials: 6\ndirection: maximize\nparams:\n  optimizer.lr: interval(0.001, 0.002)"
    (tmp_path / "conf/hydra/sweeper/mine.yaml").write_text(mine)
    sweep = run_cli("-m", *TINY, "hydra/sweeper=mine", "optimizer.beta1=interval(0.6,0.8)", "seed=range(2)")
    configs = {path.parent.parent.name: load_yaml(path) for path in sweep.folder.glob("*/.hydra/config.yaml")}
    assert len(configs) == 6 and {config["seed"] for config in configs.values()} == {0, 1}
    losses = {name: job["objective"] for name, job in job_results(sweep.folder).items()}
    best, trained = load_yaml(sweep.folder / "optimization_results.yaml"), configs[max(losses, key=losses.get)]
    assert best["best_params"] == {f"optimizer.{k}": trained["optimizer"][k] for k in ("lr", "beta1")} | {
        "seed": trained["seed"]
    }


def test_test_scores_are_not_called_valid(run_cli):
    run_cli(*TINY, "data.test=tiny.txt")
    sweep = run_cli("-m", "task=evaluate", "checkpoint=last", "split=test", "batching.size=2,3")
    assert sweep.status == 0 and "test/loss" in sweep.output and "valid/" not in sweep.output
