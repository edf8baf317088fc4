"""What was written for the release keeps working, and what it stored opens whole. README.md has the rules."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import treadle
from tests.released import observing as see
from tests.released.observing import TRAINED, assert_same

EXPECTED = see.read_json(see.HERE / "expected.json")
BUILT_IN = [name for name in see.MODELS if not see.plugins_of(name)]


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("view", ["evaluated", "predicted", "called"])
def test_a_stored_model_gives_the_same_numbers(view, name, capfd):
    assert_same(getattr(see, view)(name), EXPECTED[view][name])
    assert "Warning" not in "".join(capfd.readouterr())


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_stored_weight_is_loaded(name):
    weights = treadle.load(f"runs/{name}").weights
    for key, array in load_file(f"runs/{name}/weights.safetensors").items():
        np.testing.assert_array_equal(weights[key], array, err_msg=key)


def test_a_cut_opens_without_the_checkpoint_that_it_came_from():
    Path("runs/tagger").rename("gone")
    assert_same(see.predicted("blocks"), EXPECTED["predicted"]["blocks"])


@pytest.mark.parametrize("name", BUILT_IN)
def test_an_experiment_still_trains_and_its_result_keeps_its_keys(name):
    stored, result = see.read_json(f"runs/{name}/result.json"), see.result_of(f"+experiment={name}")
    assert result["status"] == "finished"
    assert result.keys() >= stored.keys() and result["metrics"].keys() >= stored["metrics"].keys()


def test_an_interrupted_run_resumes_to_the_same_weights():
    stored = see.read_json("runs/interrupted/result.json")
    assert stored["status"] == "interrupted" and stored["steps"] < EXPECTED["resumed"]["steps"]
    assert_same(see.resumed(), EXPECTED["resumed"], TRAINED)


@pytest.mark.parametrize(
    "file", ["mean.yaml", *(f"runs/tree/isolation/{node}.yaml" for node in ("embed", "rnn", "logits", "loss"))]
)
def test_an_isolation_config_replays(file, capfd):
    see.run("task=isolate", f"isolation_file={file}", "tracking.enabled=false")
    assert "expected" in capfd.readouterr().out


def test_an_undelivered_journal_reaches_a_new_store():
    assert_same(see.synced(), EXPECTED["synced"], tolerance=0)


def test_a_sweep_keeps_its_keys():
    see.python("-m", "runner", *see.SWEEP, "hydra.sweep.dir=again")
    stored, found = see.read_json("sweep/sweep.json"), see.read_json("again/sweep.json")
    assert found.keys() >= stored.keys() and sorted(found["folders"].values()) == ["0", "1"]
    assert_same(found, {key: stored[key] for key in ("words", "failures")})
    assert [row.keys() >= old.keys() for row, old in zip(found["ranking"], stored["ranking"], strict=True)] == [True]


def test_a_stored_sweep_resumes_without_repeating_its_jobs():
    def jobs():
        return {path: path.read_bytes() for path in Path("sweep").glob("*/result.json")}

    before = jobs()
    see.python("-m", "runner", "-m", "resume=sweep")
    assert len(before) == 2 and jobs() == before


def test_an_export_runs_on_its_own_code_in_a_new_process():
    see.unpack_export()
    own = "assert pathlib.Path(sys.modules['runner'].__file__).resolve().is_relative_to(pathlib.Path.cwd())"
    assert_same(see.served(after=own), EXPECTED["served"])


def test_the_weights_of_an_export_open_and_export_again():
    see.unpack_export()
    [weights] = Path("export").rglob("weights.safetensors")
    arguments = [f"checkpoint={weights}", "output=again", "tracking.enabled=false", *see.plugin_arguments("plugged")]
    see.python("-m", "runner", "task=export", *arguments)
    shutil.rmtree("export")
    Path("again").rename("export")
    assert_same(see.served("import treadle"), EXPECTED["served"])


def test_plug_ins_open_and_train_their_model():
    """In a process of its own, as a plug-in stays registered."""
    script = f"""
import json, pathlib, runpy
see = runpy.run_path({see.__file__!r})
found = {{view: see[view]("plugged") for view in ("evaluated", "predicted", "called")}}
found["trained"] = see["result_of"]("+experiment=plugged", *see["plugin_arguments"]("plugged"))
pathlib.Path("found.json").write_text(json.dumps(found))
"""
    see.python("-c", script)
    found = see.read_json("found.json")
    assert found.pop("trained")["status"] == "finished"
    assert_same(found, {view: EXPECTED[view]["plugged"] for view in found})


def test_cutting_training_and_saving_from_python():
    assert_same(see.cut_and_trained(), EXPECTED["cut_and_trained"], TRAINED)


def test_the_public_names_remain():
    assert set(treadle.__all__) >= set(EXPECTED["names"])
    assert all(callable(getattr(treadle, name)) for name in EXPECTED["names"])
    assert issubclass(treadle.InputError, ValueError) and issubclass(treadle.RunError, Exception)
    assert treadle.NumpyOp.arity == (1, 1) and hasattr(treadle.Reader, "suffixes")


@pytest.mark.parametrize("name", EXPECTED["signatures"])
def test_a_signature_gains_only_optional_parameters(name):
    released, found = EXPECTED["signatures"][name], see.signatures()[name]
    assert found[: len(released)] == released
    assert all(default is not None or kind.startswith("VAR_") for _, kind, default in found[len(released) :])
