import json
import subprocess
import sys

import pytest
import yaml

from runner.store import results
from runner.tasks import TASKS
from tests.tiny import EXPERIMENT, TINY, files_holding, write_tiny


@pytest.fixture(autouse=True)
def tiny(tmp_path):
    write_tiny(tmp_path)


def stored(outcome):
    return yaml.safe_load((outcome.folder / ".hydra/config.yaml").read_text())


def test_help_lists_everything_and_loads_nothing_heavy(tmp_path):
    write_tiny(tmp_path, "broken", "a: [")
    script = "import sys; from runner.cli import main; main(['--help']); assert not {'numpy', 'yaml'} & {*sys.modules}"
    text = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert all(word in text for word in [*TASKS, "lstm_char", "My tiny model.", "broken", "checkpoint="])


def test_alone_it_says_what_to_try(run_cli):
    outcome = run_cli()
    assert outcome.status == 0 and "+experiment=lstm_char" in outcome.output and outcome.folder is None


def test_a_run_writes_its_result_and_config(run_cli, tmp_path):
    outcome = run_cli(*TINY, "hydra.run.dir=my runs/é ${seed}", "seed=3")
    assert outcome.status == 0 and outcome.folder == tmp_path / "my runs/é 3"
    assert outcome.result["status"] == "finished" and outcome.result["steps"] == 6
    assert outcome.result["metrics"]["valid/loss"] > 0 and outcome.result["items_per_s"] > 0
    shown = yaml.safe_load(run_cli(*TINY, "seed=3", "--cfg", "job").output)
    assert stored(outcome).items() <= shown.items() and shown["length"] == 500  # it has the keys of other tasks too


def test_runs_in_the_same_second_get_their_own_folders(tmp_path):
    folders = {results.make_folder(None, str(tmp_path)) for _ in range(20)}
    assert len(folders) == 20


def test_a_checkpoint_is_the_base_config(run_cli, tmp_path):
    trained = run_cli(*TINY, "model.nodes.rnn.size=5", "batching.size=3")
    # Naming the checkpoint's own experiment again doesn't undo the overrides that it was trained with.
    for extra in [], ["+experiment=tiny"]:
        scored = run_cli("task=evaluate", "checkpoint=last", "batching.steps=5", *extra)
        assert scored.status == 0, scored.output
        assert (stored(scored)["batching"]["size"], stored(scored)["batching"]["steps"]) == (3, 5)
        assert scored.result["metrics"]["valid/loss"] == pytest.approx(trained.result["metrics"]["valid/loss"], 1e-5)
    refused = run_cli("task=evaluate", "checkpoint=last", "model.nodes.rnn.size=6")
    assert refused.status == 2 and "rnn" in refused.output and refused.result["status"] == "failed"


def test_a_stored_config_is_not_interpolated_and_loads_no_plugin(run_cli, tmp_path):
    (tmp_path / "mine.py").write_text("open('loaded', 'w').close()")
    run_cli(*TINY, r"name=\${oc.env:HOME}", "plugins=[mine.py]")
    (tmp_path / "loaded").unlink()
    (tmp_path / "mine.py").write_text("open('loaded', 'w').close()  # edited, so it would run again")
    scored = run_cli("task=sample", "checkpoint=last", "length=${seed}", "seed=4")
    assert scored.status == 0 and (stored(scored)["name"], stored(scored)["length"]) == ("${oc.env:HOME}", 4)
    assert not (tmp_path / "loaded").exists()


def test_resume_goes_on_in_place_and_a_refusal_loses_nothing(run_cli):
    first = run_cli(*TINY)
    assert run_cli("resume=last", "model.nodes.rnn.size=3").status == 2
    assert json.loads((first.folder / "result.json").read_text()) == first.result
    more = run_cli("resume=last", "trainer.max_steps=9")
    assert (more.status, more.folder, more.result["steps"]) == (0, first.folder, 9)


def test_no_file_or_message_holds_a_password(run_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "from-the-environment")
    write_tiny(tmp_path, text=EXPERIMENT + "tracking.experiment: ${oc.env:MY_TOKEN}\n")
    uri = "tracking.uri=http://me:hunter22@127.0.0.1:5000"  # never opened, since tracking is off
    outcomes = [run_cli(*TINY, uri), run_cli("-m", *TINY, uri, "seed=1,2"), run_cli(*TINY, uri.replace("uri", "url"))]
    assert [outcome.status for outcome in outcomes] == [0, 0, 2]
    for secret in "hunter22", "from-the-environment":
        assert not files_holding(secret, tmp_path) and not any(secret in outcome.output for outcome in outcomes)


@pytest.mark.parametrize(
    "words, message",
    [
        (["model.nodes.rnn.sise=3"], "override model.nodes.rnn.sise=3"),
        (["model.nodes.rn.size=3"], "override model.nodes.rn.size=3"),
        (["data.train=absent.txt"], "absent.txt"),
        (["checkpoint=absent"], "absent doesn't exist"),
        (["--seed=3"], "Write it as seed=3"),
        (["sample"], "task=sample"),
        (["hydra/launcher=joblb"], "Did you mean 'joblib'"),
        (["hydra.launcher.n_jobs=2"], "hydra/launcher=joblib"),
        (["hydra/lancher=joblib"], "Did you mean 'hydra/launcher'"),
        (["hydra.run.dir="], "name a folder"),
        (["hydra=3"], "override hydra=3"),
        (["hydra.run.dri=x"], "Did you mean 'dir'"),
        (["hydra.run.dir=tiny.txt/x"], "can't create the output folder"),
    ],
)
def test_bad_input_gets_a_short_message_and_status_2(run_cli, words, message):
    outcome = run_cli(*TINY, *words)
    assert outcome.status == 2 and message in outcome.output and "Traceback" not in outcome.output


def test_a_graph_error_gives_the_file_and_line(run_cli, tmp_path):
    write_tiny(tmp_path, text=EXPERIMENT.replace("input: rnn", "input: rn"))
    outcome = run_cli(*TINY)
    assert outcome.status == 2 and "experiments/tiny.yaml:6: " in outcome.output and "'rnn'" in outcome.result["error"]


def test_failures_leave_a_result(run_cli):
    diverged = run_cli(*TINY, "optimizer=sgd", "optimizer.lr=1e38")
    assert (diverged.status, diverged.result["status"]) == (1, "failed")
    refused = run_cli(*TINY, "sede=1", "hydra.run.dir=out")
    assert (refused.status, refused.result["status"], refused.folder.name) == (2, "failed", "out")
