import json
import math
import shutil
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from ops.base.errors import InputError
from runner.inference.reviews.figures import (
    draw_confusion,
    draw_precision_recall,
    draw_residuals,
    draw_roc,
    short_labels,
)
from runner.tracking import journal
from runner.tracking.config import TrackingConfig
from runner.tracking.figures import figure_svg
from runner.tracking.lookup import run_folder
from runner.tracking.pages import Section, page
from runner.tracking.tracker import Tracker
from tests.runner.tracking.helpers import deliver, log_steps

pytestmark = pytest.mark.usefixtures("no_helper")


def steps_of(client, run):
    return sorted(point.step for point in client.get_metric_history(run.info.run_id, "train/loss"))


def test_awkward_keys_and_values_arrive(config, client, tmp_path):
    tracker = Tracker.start(config, tmp_path / "run", "a 'name' <b>", "it's an experiment", tags={"sweep": "s"})
    tracker.params({"model": {"a<b>": "x" * 7000, "é": 1, "k" * 300: 2}, "../up": True, "none": None})
    tracker.metrics({"valid/a[0]/loss": np.float32(2), "train/norm": math.inf}, np.int64(3))
    tracker.table("worst", ["text", "loss"], [["=1+1", np.float32(0.5)], ["b", math.nan]])
    tracker.text("samples/1.txt", "old")
    tracker.text("samples/1.txt", "new")
    tracker.provenance(["run", "prompt=a b"], "abc")
    tracker.finish("failed")
    run = deliver(config, tmp_path / "run")
    assert (run.info.status, run.info.run_name) == ("FAILED", "a 'name' <b>")
    assert run.data.params == {"model.a_b_": "x" * 6000, "model.é": "1", "model." + "k" * 234: "2", "_/up": "True"}
    assert run.data.metrics["valid/a_0_/loss"] == 2 and math.isnan(run.data.metrics["train/norm"])
    assert {"sweep": "s", "command": "run 'prompt=a b'", "data.fingerprint": "abc"}.items() <= run.data.tags.items()
    assert run.data.tags["version.numpy"] == np.__version__
    artifacts = Path(client.download_artifacts(run.info.run_id, ""))
    assert artifacts.is_relative_to(tmp_path)  # beside the database, wherever the process runs
    assert (artifacts / "samples/1.txt").read_text() == "new"
    assert json.loads((artifacts / "worst.json").read_text())["data"] == [["=1+1", 0.5], ["b", "NaN"]]


@pytest.mark.parametrize("second", ["first", "second"])
@pytest.mark.parametrize("first_was_delivered", [True, False])
def test_a_resumed_run_continues_without_doubled_steps(config, client, tmp_path, second, first_was_delivered):
    first = log_steps(config, tmp_path / "first", [1, 2, 3], None, {"epochs": 1})
    if first_was_delivered:
        killed = deliver(config, first)
        assert (killed.info.status, killed.data.tags["treadle.status"]) == ("KILLED", "killed")
    run = deliver(config, log_steps(config, tmp_path / second, [2, 3, 4], params={"epochs": 2}, continues=first))
    assert deliver(config, first).info.status == "FINISHED"
    assert len(client.search_runs([run.info.experiment_id])) == 1
    assert steps_of(client, run) == [1, 2, 3, 4]
    assert (run.data.params["epochs"], run.data.tags["resumed.epochs"]) == ("1", "2")


def test_a_run_continues_by_id_unless_it_was_deleted(config, client, tmp_path):
    first = deliver(config, log_steps(config, tmp_path / "a", [1, 2])).info.run_id
    second = deliver(config, log_steps(config, tmp_path / "b", [2, 3], run_id=first))
    assert (second.info.run_id, steps_of(client, second)) == (first, [1, 2, 3])
    again = deliver(config, log_steps(config, tmp_path / "b", [4], continues=tmp_path / "b"))
    assert (again.info.run_id, steps_of(client, again)) == (first, [1, 2, 3, 4])
    client.delete_experiment(second.info.experiment_id)
    third = deliver(config, log_steps(config, tmp_path / "c", [4], run_id=first))
    assert steps_of(client, third) == [4]
    assert client.get_experiment(third.info.experiment_id).name == "experiment (2)"


def test_a_folder_used_again_holds_a_new_run(config, client, tmp_path):
    first = deliver(config, log_steps(config, tmp_path / "run", [1, 2]))
    second = deliver(config, log_steps(config, tmp_path / "run", [1]))
    assert (steps_of(client, first), steps_of(client, second)) == ([1, 2], [1])
    with pytest.raises(InputError, match="logged no checkpoint"):
        run_folder(config, first.info.run_id)


def test_sending_again_changes_nothing(config, client, tmp_path):
    folder = log_steps(config, tmp_path / "run", [1, 2])
    first = deliver(config, folder)
    next(folder.glob("tracking/sent-*.json")).write_text("{torn")
    again = deliver(config, folder)
    assert (again.info.run_id, steps_of(client, again)) == (first.info.run_id, [1, 2])


def test_a_live_run_is_not_marked_as_killed(config, tmp_path):
    tracker = Tracker.start(config, tmp_path, "name", "experiment")
    assert deliver(config, tmp_path).info.status == "RUNNING"
    tracker.finish("interrupted")
    run = deliver(config, tmp_path)
    assert (run.info.status, run.data.tags["treadle.status"]) == ("KILLED", "interrupted")


def test_a_torn_line_loses_only_itself(config, client, tmp_path):
    folder = log_steps(config, tmp_path / "run", [1, 2], None)
    path = journal.journal_path(folder)
    path.write_bytes(path.read_bytes()[:-9])
    assert steps_of(client, deliver(config, log_steps(config, folder, [3], continues=folder))) == [1, 3]


def test_a_journal_cannot_send_files_from_outside_its_run(config, client, tmp_path):
    (tmp_path / "private.txt").write_text("mine")
    folder = log_steps(config, tmp_path / "run", [1])
    edited = journal.Journal(folder)
    edited.append("file", name="private.txt", path="../private.txt")
    edited.close()
    assert client.list_artifacts(deliver(config, folder).info.run_id) == []


def test_a_newer_journal_is_refused(config, tmp_path):
    path = journal.journal_path(log_steps(config, tmp_path, [1]))
    path.write_text(path.read_text().replace('"version": 2', '"version": 3'))
    with pytest.raises(InputError, match="Upgrade Treadle"):
        deliver(config, tmp_path)


def test_a_full_disk_warns_once_and_raises_nothing(config, tmp_path, monkeypatch, capsys):
    def full(*args, **kwargs):
        raise OSError("No space left on device")

    tracker = Tracker.start(config, tmp_path, "name", "experiment")
    monkeypatch.setattr(journal.Journal, "append", full)
    tracker.metrics({"a": 1}, 1)
    tracker.text("a.txt", "a")
    tracker.finish("finished")
    assert capsys.readouterr().err.count("No space left") == 1


def test_a_run_id_gives_its_folder_or_else_its_downloaded_checkpoint(config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tracker = Tracker.start(config, tmp_path / "run", "name", "experiment")
    (tmp_path / "outside.bin").write_bytes(b"weights")
    tracker.file(tmp_path / "outside.bin", "checkpoint/weights.safetensors")
    tracker.finish("finished")
    run_id = deliver(config, tmp_path / "run").info.run_id
    assert run_folder(config, run_id) == tmp_path / "run"
    shutil.rmtree(tmp_path / "run")
    assert (run_folder(config, run_id) / "weights.safetensors").read_bytes() == b"weights"
    with pytest.raises(InputError, match="Check the id"):
        run_folder(config, "0" * 32)


def test_the_default_store_works_in_a_folder_whose_name_looks_like_a_uri(tmp_path, monkeypatch):
    (folder := tmp_path / "a%20b?c#d").mkdir()
    monkeypatch.chdir(folder)
    config = TrackingConfig()
    assert deliver(config, log_steps(config, folder / "run", [1])).info.status == "FINISHED"
    assert list(tmp_path.iterdir()) == [folder] and (folder / "mlflow.db").is_file()


def test_disabled_tracking_writes_nothing(tmp_path):
    log_steps(TrackingConfig(enabled=False), tmp_path, [1])
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("uri", ["./mlruns", "file:///tmp/mlruns", "localhost:5000"])
def test_a_uri_that_mlflow_would_refuse_is_refused_first(uri):
    with pytest.raises(InputError, match="sqlite:///"):
        TrackingConfig(uri=uri)


def test_class_names_stay_text_in_the_confusion_matrix():
    labels = ["<script>a</script>", "\0", "$a_b^$", *map(str, range(59))]
    root = ElementTree.fromstring(figure_svg(lambda f: draw_confusion(f, labels, np.diag(np.arange(62, 0, -1)))))
    assert {"<script>a</script>", "$a_b^$", "'\\x00'", "62"} <= set(root.itertext())
    assert "30 most common of 62" in "".join(root.itertext())


def test_long_class_names_that_differ_look_different():
    stem = "Billing and payments / Cards / A problem with a "
    labels = [f"{stem}{kind} card that was issued in another country" for kind in ("credit", "debit")]
    labels += [stem * 2 + "1", stem * 2 + "2", "a", "a ", "x" * 5000 + "1", "x" * 5000 + "2"]
    short = short_labels(labels)
    assert len({label.strip() for label in short}) == len(labels) and max(map(len, short)) < 70
    assert "credit" in short[0] and "debit" in short[1] and short[4] == "a"


def test_curves_give_their_areas_and_prices_are_written_out():
    from sklearn.metrics import average_precision_score, roc_auc_score

    scores, truths = np.round(np.random.default_rng(0).random((2, 50)), 1)
    pair = (scores, truths + scores > 1)
    for draw, name, area in ((draw_roc, "AUC", roc_auc_score), (draw_precision_recall, "AP", average_precision_score)):
        assert f"yes: {name} {area(*pair[::-1]):.3f}".encode() in figure_svg(partial(draw, {"yes": pair}))
    plot = figure_svg(partial(draw_residuals, 1e6 + 3e6 * truths, 1e6 + 3e6 * scores))
    assert b">2000000<" in plot and b">1e6<" not in plot
    assert b"<td>1,014,250</td><td>0.9731</td>" in page("", [Section("", "", ["a", "b"], [[1014250.0, 0.97312]])])
