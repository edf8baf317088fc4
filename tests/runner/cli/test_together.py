"""`mpiexec -n 2 run ...`, and how it ends."""

import json
import shutil
import sys

import pytest

from runner.base.process.mpi import launched_ranks
from runner.store.checkpoint import load_checkpoint
from tests.conftest import ROOT
from tests.ranks import RUN, mpiexec, needs_mpi

TABLE = ("+experiment=table", "hydra.run.dir=out")
MISHAP = """
import itertools, os, signal
import treadle

calls = itertools.count()

class Mishap(treadle.NumpyOp, name="mishap"):
    def forward(self, inputs, weights, context):
        if context.training and next(calls) == 8 and os.environ["PMI_RANK"] == "{rank}":
            {action}
        return inputs[0]

    def backward(self, grad, inputs, output, weights, context):
        return [grad], {{}}
"""
slow = pytest.mark.slow


def result_in(project):
    return json.loads((project / "out" / "result.json").read_text())


def with_mishap(project, rank, action):
    """It happens in the eighth step, as one pass warms up. The sixth was saved."""
    (project / "mishap.py").write_text(MISHAP.format(rank=rank, action=action))
    nodes = ("model.nodes.mishap={op:mishap,input:hidden}", "model.nodes.logits.input=mishap")
    return mpiexec(project, "-n", 2, *RUN, *TABLE, "plugins=[mishap.py]", *nodes, "trainer.checkpoint_every=3")


@needs_mpi
@slow
def test_there_is_one_voice_one_folder_and_one_mlflow_run(project):
    from mlflow import MlflowClient

    store = f"sqlite:///{project / 'runs.db'}"
    status, output = mpiexec(project, "-n", 2, *RUN, TABLE[0], "tracking.enabled=true", f"tracking.uri={store}")
    assert status == 0 and output.count("Trained for 60 steps") == 1 and "on each of 2 ranks" in output, output
    [result] = project.rglob("result.json")
    assert len(list(result.parent.parent.iterdir())) == 1
    client = MlflowClient(store)
    [run] = client.search_runs([each.experiment_id for each in client.search_experiments()])
    assert (run.info.status, run.data.tags["ranks"]) == ("FINISHED", "2")


@needs_mpi
@pytest.mark.parametrize(
    ("rank", "action", "message"),
    [
        (1, "raise MemoryError", "Error: rank 1 on "),
        pytest.param(0, "raise MemoryError", "Error: out of memory", marks=slow),
        pytest.param(1, "1 / 0", "mishap.py", marks=slow),
        pytest.param(1, "raise SystemExit(0)", "Error: rank 1 on ", marks=slow),
    ],
)
def test_a_failure_on_one_rank_stops_all_with_one_error(project, rank, action, message):
    status, output = with_mishap(project, rank, action)
    assert status == 1 and message in output and sum(line[:6] == "Error:" for line in output.splitlines()) == 1, output
    assert (result_in(project)["status"], load_checkpoint(project / "out", "last").step) == ("failed", 6)


@needs_mpi
@pytest.mark.parametrize("rank", [1, pytest.param(0, marks=slow)])
def test_a_killed_rank_stops_all_and_the_last_save_is_whole(project, rank):
    status, output = with_mishap(project, rank, "os.kill(os.getpid(), signal.SIGKILL)")
    assert status != 0 and "Killed" in output, output
    assert load_checkpoint(project / "out", "last").step == 6


@needs_mpi
def test_a_signal_to_one_rank_saves_and_stops_all(project):
    status, output = with_mishap(project, 1, "os.kill(os.getpid(), signal.SIGTERM)")
    assert status == 1 and output.count("Stopped, and saved after step 8") == 1 and "Error" not in output, output
    assert (result_in(project)["status"], load_checkpoint(project / "out", "last").step) == ("interrupted", 8)


@needs_mpi
@slow
def test_divergence_is_traced_to_its_node(project):
    nodes = ("model.nodes.norm={op:batch_norm,input:hidden}", "model.nodes.logits.input=norm")
    status, output = mpiexec(project, "-n", 2, *RUN, *TABLE, *nodes, "optimizer=sgd", "optimizer.lr=1e6")
    assert status == 1 and output.count("stopped being finite") == 1 and "Node '" in output, output


def assert_refused(outcome, message):
    status, output = outcome
    assert status == 2 and output.count("Error:") == 1 and message in output and "step 1" not in output, output


@needs_mpi
def test_ranks_with_different_data_are_refused(project):
    (project / "other.csv").write_text((project / "table.csv").read_text().replace("0.1", "0.2"))
    outcome = mpiexec(project, *RUN, *TABLE, ":", *RUN, *TABLE, "data.train=other.csv")
    assert_refused(outcome, "the ranks differ in the train data")


@needs_mpi
@slow
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["optimizer.lr=0.5"], "the ranks differ in optimizer.lr: rank 0 has 0.02, and rank 1 has 0.5"),
        (["model.nodes.hidden.activation=relu"], "the ranks differ in model.nodes.hidden.activation"),
        (["data.train=absent.csv"], "Error: rank 1 on "),
    ],
)
def test_ranks_with_different_commands_are_refused(project, words, message):
    assert_refused(mpiexec(project, *RUN, *TABLE, ":", *RUN, *TABLE, *words), message)


@needs_mpi
@slow
def test_ranks_with_different_code_are_refused(project):
    for folder in ("ops", "runner", "conf", "experiments"):
        shutil.copytree(ROOT / folder, project / "copy" / folder)
    with (project / "copy/ops/base/errors.py").open("a") as file:
        file.write("# edited\n")
    edited = (
        sys.executable,
        "-c",
        "import sys; sys.path.insert(0, 'copy'); import runner.cli as c; sys.exit(c.main())",
    )
    assert_refused(mpiexec(project, *RUN, *TABLE, ":", *edited, *TABLE), "the ranks differ in Treadle's code")


@needs_mpi
@slow
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-m", "seed=0,1"], "this is a sweep"),
        (["task=graph"], "only training is shared"),
        (["batching.size=1"], "leaves some of the 2 ranks idle"),
    ],
)
def test_what_ranks_cannot_share_is_refused_once(project, words, message):
    assert_refused(mpiexec(project, "-n", 2, *RUN, TABLE[0], *words), message)


def test_a_launch_without_mpi4py_is_refused(run, monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "2")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert "tools/setup mpi" in run(*TABLE, status=2).output


@pytest.mark.parametrize(
    ("variables", "count"),
    [
        ({"OMPI_COMM_WORLD_SIZE": "3"}, 3),
        ({"SLURM_STEP_NUM_TASKS": "4", "PMIX_RANK": "0"}, 4),
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_NTASKS": "4"}, 1),  # tasks that have nothing to do with each other
    ],
)
def test_launchers_are_recognised(monkeypatch, variables, count):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert launched_ranks() == count
