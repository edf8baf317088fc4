"""Every shipped experiment, with fresh weights, predicts the same in each of the ways that it can be used."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treadle
from runner.base.paths import SHIPPED
from runner.config.command import open_command
from runner.config.compose import compose
from runner.export.example import example_rows
from runner.export.onnx_check import open_session
from runner.export.request_columns import request_columns
from runner.jobs.models import model_and_data
from runner.tasks import TASKS
from tests.runner.export.test_exports import server_of

# Variants of others, and those that need a pretrained model.
LEFT_OUT = ("bench_", "search_", "sweep_", "finetune_", "embed_", "transformer_char_large")
NAMES = [path.stem for path in sorted((SHIPPED / "experiments").glob("*.yaml")) if not path.stem.startswith(LEFT_OUT)]
SERIES = ["data.train=own.csv", "data.series=shop", "data.time=day"]
OWN_DATA = {
    "tabular": ["data.train=own.csv"],
    "classify_text": ["data.train=own.csv"],
    "lstm_sentences": ["data.train=own.txt"],
    "long_table": [*SERIES, "data.ignore=[text]"],
    **dict.fromkeys(["forecast", "forecast_intervals"], [*SERIES, "data.target=sold", "data.horizon=3"]),
    **dict.fromkeys(
        ["lstm_listops", "treelstm_listops", "childsum_listops"], ["data.listops={train:200,valid:9,test:9}"]
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_python_the_task_the_server_and_onnx_agree(name, data_root, run_cli):
    pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    rows = np.arange(400)
    own = {"shop": rows // 40, "day": rows % 40, "sold": rows % 7 * 1.5, "label": np.where(rows % 80 < 40, "a", "b")}
    pd.DataFrame(own | {"text": np.where(rows % 3, "a fine day", "dull")}).to_csv("own.csv", index=False)
    Path("own.txt").write_text("a fine day\na dull day\n" * 20)
    words = [f"+experiment={name}", f"data_root={data_root}", "threads=1", *OWN_DATA.get(name, ())]
    with open_command(words, TASKS) as command:
        request = compose(command)
        model_and_data(request.config(request.resolved(Path())), None)[0].save("fresh")
    model = treadle.load("fresh")
    request = example_rows(model)
    by_column = request_columns(model.usual_predictor) or model.usual_predictor.data.horizon
    data = request if by_column else request[0]["text"]
    expected = model.predict_records(data)
    assert expected and server_of(model)[0](dataframe_records=request) == expected

    Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in request))
    source = ["input=in.jsonl", "data.format=jsonl"] if by_column else [f"prompt={data}"]
    done = run_cli("task=predict", "checkpoint=fresh", "threads=1", "output=out.jsonl", *source)
    assert done.status == 0, done.output
    assert list(map(json.loads, Path("out.jsonl").read_text().splitlines())) == expected

    done = run_cli("task=export", "checkpoint=fresh", "output=m.onnx")
    if on_trees := [node.path for node in model.usual_predictor.nodes if node.op.reads_tree()]:
        assert done.status == 2 and f"node {on_trees[0]!r}" in done.output
        return
    assert done.status == 0 and "agrees" in done.output, done.output
    predictor = model.usual_predictor
    for head in () if predictor.transcribers or predictor.data.horizon else predictor.heads:
        if (chances := expected[0].get(f"{head.target}_probability")) is not None:
            session = open_session(Path("m.onnx").read_bytes())
            [found] = session.run([f"{head.node.path}.probabilities"], model.onnx_inputs(data))
            np.testing.assert_allclose(found[0].max(-1), chances, atol=1e-4)
