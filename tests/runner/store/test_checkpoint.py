import json
import resource
import shutil
from dataclasses import asdict

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from ops.base.errors import InputError, RunError
from ops.plan.structure import EXAMPLE, Shape
from runner.config.locate import find_run
from runner.fields.schema import Field, Schema
from runner.store import records
from runner.store.checkpoint import MODEL, Checkpoint, TrainingState, list_saves, load_checkpoint, read_config
from runner.store.folder import RunFolder, claim
from runner.store.last import mark_last
from runner.store.records import read_arrays
from runner.tracking.config import TrackingConfig
from runner.training.progress import Progress

SCHEMA = Schema({"x": Field().fitted(shape=Shape(EXAMPLE, (2,)))})


def at_step(step, best_step=None, size=4):
    """Every weight holds the number of its step."""
    best = {"a.weight": np.full(size, best_step, np.float32)} if best_step else {}
    progress = asdict(Progress(step=step, best_step=best_step or step))
    state = TrainingState(progress, {"steps": np.array(step)}, {}, best)
    return Checkpoint({"seed": 1}, SCHEMA, {"a.weight": np.full(size, step, np.float32)}, step, {}, state)


def step_of(folder, which="best"):
    checkpoint = load_checkpoint(folder, which)
    assert (checkpoint.weights["a.weight"] == checkpoint.step).all()
    return checkpoint.step


@pytest.fixture
def folder(tmp_path):
    folder = RunFolder(tmp_path / "run")
    folder.describe({"seed": 1}, None)
    for checkpoint in (at_step(8), at_step(9), at_step(10, best_step=9)):
        folder.save(checkpoint)
    return folder


def test_a_moved_folder_gives_its_best_and_its_last(folder, tmp_path):
    moved = folder.path.rename(tmp_path / "moved")
    assert (step_of(moved), step_of(moved, "last")) == (9, 10)
    assert [path.name for path in list_saves(moved)] == ["step-10.safetensors", "step-9.safetensors"]
    assert load_file(moved / MODEL).keys() == {"a.weight"}
    assert load_checkpoint(moved, "last").training.optimizer["steps"].shape == ()


def test_the_model_file_stands_alone(folder, tmp_path):
    alone = shutil.copy(folder.path / MODEL, tmp_path / "mine.safetensors")
    assert step_of(alone) == 9
    assert read_config(alone) == {"seed": 1}
    assert alone.stat().st_mode == (folder.path / "run.json").stat().st_mode
    with pytest.raises(InputError, match="can't be resumed"):
        load_checkpoint(alone, "last")


def test_no_damage_changes_what_is_read(folder):
    path = list_saves(folder.path)[0]
    whole, (arrays, record) = path.read_bytes(), read_arrays(path)
    flipped = (whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :] for at in range(len(whole)))
    for damaged in (*flipped, *(whole[:length] for length in range(0, len(whole), 13))):
        path.write_bytes(damaged)
        try:
            got = read_arrays(path)
        except InputError as error:
            assert str(path) in error.message
        else:
            np.testing.assert_equal(got, (arrays, record))


def test_the_previous_save_opens_when_the_newest_is_damaged(folder, capsys):
    newest = list_saves(folder.path)[0]
    newest.write_bytes(newest.read_bytes()[:-3])
    assert step_of(folder.path, "last") == 9
    assert f"{newest} is damaged" in capsys.readouterr().err


def test_a_save_stands_in_for_a_damaged_model_or_config(folder, capsys):
    (folder.path / MODEL).write_bytes(b"")
    (folder.path / "run.json").write_text("{")
    assert step_of(folder.path) == 9
    assert read_config(folder.path) == {"seed": 1}
    assert "weights.safetensors is damaged" in capsys.readouterr().err
    for path in list_saves(folder.path):
        path.write_bytes(b"junk")
    with pytest.raises(InputError, match="No intact checkpoint"):
        load_checkpoint(folder.path)


def test_a_later_format_is_refused_rather_than_skipped(folder):
    save_file({}, folder.path / MODEL, {"treadle": json.dumps({"format": 2})})
    with pytest.raises(InputError, match="Upgrade Treadle"):
        load_checkpoint(folder.path)


def test_a_full_disk_leaves_the_earlier_checkpoints(folder):
    before = {path: path.read_bytes() for path in folder.path.rglob("*") if path.is_file()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(RunError, match="disk has space"):
            folder.save(at_step(11, size=10_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in folder.path.rglob("*") if path.is_file()} == before


def test_one_process_at_a_time_continues_a_run(folder, tmp_path):
    with claim(tmp_path / "second", folder.path):
        for output in (folder.path, tmp_path / "third"):
            with pytest.raises(InputError, match="another process"), claim(output, folder.path):
                pass
    with claim(folder.path, folder.path):
        assert step_of(tmp_path / "second", "last") == step_of(folder.path, "last") == 10


def test_a_new_run_in_a_used_folder_neither_inherits_nor_destroys(folder):
    with pytest.raises(InputError, match="typo"), claim(folder.path, None):
        raise InputError("typo")
    assert step_of(folder.path) == 9
    with claim(folder.path, None):
        assert list_saves(folder.path) == []
    assert step_of(folder.path / "earlier-1", "last") == 10


def test_last_is_never_an_older_run(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="there is none"):
        find_run("last", TrackingConfig())
    mark_last(folder.path)
    newer = RunFolder(tmp_path / "newer")
    newer.describe({"seed": 2}, None)
    mark_last(newer.path)
    assert read_config(find_run("last", TrackingConfig())) == {"seed": 2}
    with pytest.raises(InputError, match="has saved no checkpoint"):
        load_checkpoint(newer.path)
    shutil.rmtree(newer.path)
    with pytest.raises(InputError, match="moved or deleted"):
        find_run("last", TrackingConfig())


@pytest.mark.parametrize("in_header", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_record_of_any_size_opens(tmp_path, monkeypatch, in_header):
    """With `in_header`, it is written as version 0.1 wrote it: past the limit of safetensors' own reader."""
    words = [f"слово{'ж' * 200}{at}" for at in range(80_000 if in_header else 4_000)]
    if in_header:
        monkeypatch.setattr(records, "LARGEST_IN_HEADER", 10**10)
    path = tmp_path / "large.safetensors"
    records.write_arrays(path, {"w": np.arange(6, dtype=np.float32).reshape(2, 3)}, {"words": words})
    header = int.from_bytes(path.read_bytes()[:8], "little")
    assert header > records.HEADER_LIMIT if in_header else header < 1000
    arrays, record = records.read_arrays(path)
    assert record == {"words": words} and list(arrays) == ["w"] and arrays["w"][1, 2] == 5
