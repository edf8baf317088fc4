"""Pretrained models are ordinary nodes, so they export and serve too."""

from pathlib import Path

import numpy as np
import pytest

import treadle
from runner.export.onnx_check import open_session
from tests.runner.api.frames import QUICK
from tests.runner.export.test_exports import server_of
from tests.runner.graph.pretrained import tiny_models as tiny

TEXTS = ["a Good film", "bad"]


@pytest.mark.parametrize("experiment", ["finetune_text", "finetune_tagger"])
def test_a_fine_tuned_model_gives_the_same_everywhere(experiment, run):
    pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    tiny.write_bert("bert")
    data = "tags.txt" if "tagger" in experiment else [{"text": text, "label": text[0]} for text in TEXTS * 6]
    settings = {"model.nodes.encoder.pretrained": "bert", "model.nodes.encoder.adapter": 2, "trainer.max_steps": 2}
    model = treadle.train(experiment, QUICK | settings, train=data).model
    records = model.predict_records(TEXTS)
    assert server_of(model)[0](inputs={"text": TEXTS}) == records
    run("task=export", "checkpoint=last", "output=m.onnx")
    [chances] = open_session(Path("m.onnx").read_bytes()).run(["loss.probabilities"], model.onnx_inputs(TEXTS))
    expected = records[0][f"{model.heads[0].target}_probability"]
    np.testing.assert_allclose(chances[0].max(-1), expected, atol=1e-4)


def test_a_vector_goes_by_the_name_of_its_head(run):
    pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    keys = ("+experiment=embed_text", f"model.nodes.encoder.pretrained={tiny.stand_in_for('encoder')}")
    assert '"pool": [' in run(*keys, "task=predict", "prompt=bad").output
    run(*keys, "task=export", "output=m.onnx")
    assert open_session(Path("m.onnx").read_bytes()).get_outputs()[0].name == "pool"


def test_a_served_chat_model_takes_a_text_a_prompt_or_messages(run):
    tiny.write_llama("lm")
    rows = [{"question": text, "answer": "good"} for text in TEXTS * 3]
    settings = {"model.nodes.lm.pretrained": "lm", "data.prompt": "question", "trainer.max_steps": 1, "max_length": 3}
    model = treadle.train("finetune_chat", QUICK | settings, train=rows).model
    ask, _ = server_of(model)
    turns = [{"role": "system", "content": "New York"}, {"role": "user", "content": "bad"}]
    for rows in ([{"messages": turns}], [{"question": text} for text in TEXTS]):
        assert ask(dataframe_records=rows) == model.predict_records(rows)
    assert ask(inputs={"text": TEXTS}) == ask(inputs=TEXTS) == model.predict_records(TEXTS)
