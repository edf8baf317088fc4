"""What commit 5ecdc7c stored opens whole, and gives the same numbers. The README one folder up has the rules."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import treadle
from tests.released import observing as see
from tests.released.observing import TRAINED, assert_same

EXPECTED = see.read_json(Path(__file__).parent / "expected.json")
REQUEST = "json.loads(pathlib.Path('request.json').read_text())"


def held_out(metrics):
    return {key: value for key, value in metrics.items() if key.startswith(("valid/", "test/"))}


@pytest.mark.parametrize("name", EXPECTED["inputs"])
def test_a_run_scores_its_true_splits_and_predicts_as_it_did(name, capfd):
    assert_same(see.evaluated(name), held_out(see.read_json(f"runs/{name}/result.json")["metrics"]))
    assert not re.search("Warning(?!.*no better than the baseline)", "".join(capfd.readouterr()))
    assert_same(see.predicted(name, EXPECTED["inputs"][name])[:40], EXPECTED["predicted"][name])
    weights = treadle.load(f"runs/{name}").weights
    for key, array in load_file(f"runs/{name}/weights.safetensors").items():
        np.testing.assert_array_equal(weights[key], array, err_msg=key)


def test_a_run_whose_file_has_grown_is_not_scored_on_other_rows(run_cli):
    table = pd.read_csv("table.csv", dtype=str)
    pd.concat([table, table[:5]]).to_csv("table.csv", index=False)
    refusal = run_cli("task=evaluate", "checkpoint=runs/table")
    assert refusal.status == 2 and "the data has changed" in refusal.output


def test_an_interrupted_run_ends_as_the_whole_run_did():
    assert see.read_json("runs/interrupted/result.json")["status"] == "interrupted"
    see.run("resume=runs/interrupted", "hydra.run.dir=resumed")
    assert_same(
        held_out(see.read_json("resumed/result.json")["metrics"]), held_out(EXPECTED["whole"]["metrics"]), TRAINED
    )
    weights = treadle.load("resumed").weights
    for key, expected in EXPECTED["whole"]["weights"].items():
        np.testing.assert_allclose(weights[key], expected, atol=TRAINED, err_msg=key)


def test_a_finished_run_trains_on():
    result = see.result_of("resume=runs/table", "trainer.max_steps=45", "tracking.enabled=false")
    assert result["status"] == "finished" and result["steps"] >= see.read_json("runs/table/result.json")["steps"]


def test_a_sweep_resumes_without_repeating_its_jobs():
    def jobs():
        return {path: path.read_bytes() for path in Path("sweep").glob("*/result.json")}

    before = jobs()
    see.python("-m", "runner", "-m", "resume=sweep")
    assert len(before) == 2 and jobs() == before


def test_a_sweep_repeats_the_jobs_whose_settings_the_user_has_changed():
    see.run("-m", "resume=sweep", "trainer.max_steps=1")
    assert len(list(Path("sweep").glob("*/result.json"))) == 4


def test_an_undelivered_journal_reaches_a_new_store():
    assert_same(see.synced("table", "tabular"), EXPECTED["synced"], tolerance=0)


def test_an_export_serves_beside_this_code_and_its_weights_export_again():
    see.unpack_export()
    before = "import pandas, treadle; treadle.load('runs/table')"
    assert_same(see.served(before, request=f"pandas.DataFrame({REQUEST})"), EXPECTED["served"])
    [weights] = Path("export").rglob("weights.safetensors")
    answer = treadle.load(weights).predict_records(json.loads(Path("request.json").read_text()))
    assert_same(answer[0]["label_probabilities"], EXPECTED["served"][0]["label_probabilities"])


def test_an_onnx_file_takes_todays_inputs():
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession("table.onnx")
    names = [output.name for output in session.get_outputs()]
    outputs = session.run(None, treadle.load("runs/table").onnx_inputs("new_table.csv"))
    [probabilities] = [output for name, output in zip(names, outputs) if "probabilities" in name]
    expected = [
        [row["label_probabilities"][label] for label in ("keep", "leave")] for row in EXPECTED["predicted"]["table"]
    ]
    np.testing.assert_allclose(probabilities, expected, atol=1e-4)
