"""Every shipped experiment, with fresh weights, predicts the same in each of the ways that it can be used."""

import json
from pathlib import Path

import numpy as np
import pytest

import treadle
from runner.config.command import open_command
from runner.config.compose import compose
from runner.export.example import example_rows
from runner.export.onnx_check import open_session
from runner.export.request_columns import request_columns
from runner.jobs.models import model_and_data
from runner.tasks import TASKS
from tests.runner.export.test_exports import server_of
from tests.shipped import NAMES, words_for


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_python_the_task_the_server_and_onnx_agree(name, request, run_cli):
    pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    words = [*words_for(name, request), "threads=1"]
    with open_command(words, TASKS) as command:
        composed = compose(command)
        model_and_data(composed.config(composed.resolved(Path())), None)[0].save("fresh")
    model = treadle.load("fresh")
    rows = example_rows(model)
    by_column = request_columns(model.usual_predictor) or model.usual_predictor.data.horizon
    data = rows if by_column else rows[0]["text"]
    expected = model.predict_records(data)
    assert expected and server_of(model)[0](dataframe_records=rows) == expected

    Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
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
    for head in () if predictor.generators or predictor.data.horizon else predictor.heads:
        if (chances := expected[0].get(f"{head.target}_probability")) is not None:
            session = open_session(Path("m.onnx").read_bytes())
            [found] = session.run([f"{head.node.path}.probabilities"], model.onnx_inputs(data))
            np.testing.assert_allclose(found[0].max(-1), chances, atol=1e-4)
