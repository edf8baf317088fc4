import json
import tracemalloc

import numpy as np
import pytest

import treadle


def records(project, name="out.jsonl"):
    return [json.loads(line) for line in (project / name).read_text().splitlines()]


@pytest.mark.parametrize("node", ["embed", "rnn", "logits"])
def test_any_nodes_values_can_be_written(run, project, node):
    model = treadle.load(run("+experiment=tags", "trainer.max_steps=1").folder)
    texts = ["rome", "fly to new york", "to rome"]
    expected = model.cut(end=node)([model.encode("words", text.split()) for text in texts])
    (project / "raw.txt").write_text("\n".join(texts))
    words = ["task=predict", "checkpoint=last", "input=raw.txt", f"node={node}"]
    run(*words, "output=out.jsonl")
    for record, values in zip(records(project), expected, strict=True):
        np.testing.assert_allclose(record[node], values, atol=1e-5)
        assert "tags" not in record
    run(*words, "output=out.npz")
    with np.load(project / "out.npz") as arrays:
        np.testing.assert_allclose(arrays[node], np.concatenate(expected), atol=1e-5)
        assert arrays[f"{node}_lengths"].tolist() == [1, 4, 2]


def test_the_models_outputs_decide_what_is_written(run, project):
    run("+experiment=table", "trainer.max_steps=1")
    words = ["task=predict", "checkpoint=last", "input=table.csv"]
    run(*words, "output=out.jsonl", "model.outputs=[hidden,logits]")
    first = records(project)[0]
    assert len(first["hidden"]) == 8 and "sign_probability" in first and "input_y" not in first
    run(*words, "output=out.npy", "node=hidden")
    np.testing.assert_allclose(np.load(project / "out.npy")[0], first["hidden"], atol=1e-5)
    run(*words, "output=out.jsonl", "node=amount")
    assert records(project)[0]["amount"] >= 0
    assert "Did you mean 'hidden'" in run(*words, "node=hiden", status=2).output


def test_memory_for_many_classes_does_not_grow_with_the_rows(run, project):
    (project / "many.csv").write_text("a,b,y,sign\n" + "".join(f"{at % 7},{at % 5},0,c{at}\n" for at in range(20_000)))
    run("+experiment=table", "data.train=many.csv", "data.valid_fraction=0", "trainer.max_steps=1")
    peaks = []
    for rows in (200, 1000):
        (project / "new.csv").write_text("a,b\n" + "1,2\n" * rows)
        tracemalloc.start()
        run("task=predict", "checkpoint=last", "input=new.csv", "output=out.jsonl")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0] and len(records(project)[-1]["sign_probabilities"]) == 10
