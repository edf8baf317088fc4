import csv
import statistics

import pytest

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


OWN_FILES = {
    "conf/cell/mine.yaml": "state: [h]\nmatrices: [W, U]\nequations:\n  h: tanh(W @ x + U @ prev.h)\n",
    "conf/block/outer.yaml": "inputs: [x]\nnodes:\n  rnn: {op: recurrence, input: x, cell: mine, size: 8}\n"
    "  last: {op: own, input: rnn}\n",
    "conf/op/own.yaml": "output: y\nequations:\n  y: 2 * x\n",
    "conf/cell/unused.yaml": "state: [h]\n",
    "part1.txt": "the quick brown fox\n" * 40,
    "part2.txt": "jumps over the lazy dog\n" * 40,
}


@pytest.mark.parametrize(
    "name, old, new, reruns",
    [
        ("part2.txt", "lazy", "hazy", True),
        ("conf/cell/mine.yaml", "tanh(", "0.5 * tanh(", True),
        ("conf/op/own.yaml", "2 *", "3 *", True),
        ("conf/block/outer.yaml", "size: 8", "size: 4", True),
        ("conf/cell/mine.yaml", "state:", "# A comment.\nstate:", False),
        ("conf/cell/unused.yaml", "[h]", "[c]", False),
    ],
)
def test_a_finished_job_is_reused_only_while_its_files_are_unchanged(run_cli, tmp_path, name, old, new, reruns):
    for path, text in OWN_FILES.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    first = run_cli("-m", *TINY, "model.nodes.rnn={block:outer}", "data.train=part*.txt", "seed=choice(1)")
    assert first.status == 0, first.output
    (tmp_path / name).write_text(OWN_FILES[name].replace(old, new))
    again = run_cli("-m", "resume=last")
    assert len(job_results(first.folder)) == 1 + reruns and ("has changed" in again.output) == reruns
    assert (again.result["ranking"][0]["scores"] != first.result["ranking"][0]["scores"]) == reruns
    if name == "part2.txt":
        (tmp_path / name).write_text(OWN_FILES[name])
        assert run_cli("-m", "resume=last").result["ranking"] == first.result["ranking"]


def test_the_ranking_file_has_the_test_scores(run_cli):
    sweep = run_cli("-m", *TINY, "data.test=tiny.txt", "seed=1,2")
    losses = [job["metrics"]["test/loss"] for job in job_results(sweep.folder).values()]
    with (sweep.folder / "ranking.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert float(row["mean test/loss"]) == pytest.approx(statistics.mean(losses))
    assert float(row["deviation test/loss"]) == pytest.approx(statistics.stdev(losses))


def test_test_scores_are_not_called_valid(run_cli):
    run_cli(*TINY, "data.test=tiny.txt")
    sweep = run_cli("-m", "task=evaluate", "checkpoint=last", "split=test", "batching.size=2,3")
    assert sweep.status == 0 and "test/loss" in sweep.output and "valid/" not in sweep.output
