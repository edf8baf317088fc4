import json

import pytest

import treadle
from runner.inference.metrics import METRICS


def scores(run, *args):
    return run("task=evaluate", "checkpoint=last", *args).result["metrics"]


@pytest.mark.parametrize(
    ("experiment", "strategies", "names"),
    [
        ("text", ["stateful"], {"loss", "perplexity", "accuracy"}),
        ("tags", ["padded", "bucketed"], {"loss", "accuracy", "span_f1", "macro_f1"}),
        ("trees", ["levels", "shift_reduce"], {"loss", "accuracy", "root_accuracy", "macro_f1"}),
    ],
)
def test_metrics_fit_the_target_and_ignore_the_batching(run, experiment, strategies, names):
    trained = run(f"+experiment={experiment}", "trainer.max_steps=4").result["metrics"]
    del trained["train/loss"]
    baselines = {"accuracy", "perplexity" if "perplexity" in names else "loss"}
    assert trained.keys() == {f"valid/{name}" for name in names} | {f"valid/baseline/{name}" for name in baselines}
    for strategy in strategies:
        for size in (1, 7, 100):
            batching = (f"batching={strategy}", f"batching.size={size}")
            batching += (f"batching.steps={size}",) if strategy == "stateful" else ()
            assert scores(run, *batching) == pytest.approx(trained, rel=1e-5)


def test_several_outputs_are_named_and_weighted(run):
    metrics = run("+experiment=table").result["metrics"]
    assert metrics["valid/loss"] == pytest.approx(metrics["valid/kind/loss"] + 0.5 * metrics["valid/amount/loss"])
    assert metrics["valid/amount/mse"] == pytest.approx(metrics["valid/amount/loss"], rel=1e-4)
    assert metrics["valid/accuracy"] == metrics["valid/kind/accuracy"] > 0.8
    assert metrics["valid/pearson"] == metrics["valid/amount/pearson"] > 0.9


def test_a_label_that_training_lacks_is_an_error(run, project):
    assert run("+experiment=tags", "trainer.epochs=6").result["metrics"]["valid/span_f1"] == 1
    (project / "mine.txt").write_text("new B-state\nyork I-state\nto O\nrome B-city\n\ntoday B-day\nto I-day\n")
    metrics = scores(run, "input=mine.txt")
    assert metrics["test/accuracy"] == pytest.approx(3 / 6)
    assert metrics["test/span_f1"] == pytest.approx(1 / 3)  # only `rome`, of three spans on each side
    assert scores(run, "data.test=mine.txt", "split=test") == metrics


def test_root_accuracy_counts_roots_alone(run, project):
    run("+experiment=trees", "trainer.epochs=8")
    (project / "mine.txt").write_text("(0 (2 w2) (1 w1))\n(1 w1)\n")
    metrics = scores(run, "input=mine.txt")
    assert (metrics["test/root_accuracy"], metrics["test/accuracy"]) == (1 / 2, 3 / 4)


def test_accuracy_stands_in_where_no_root_has_a_label(run, project):
    (project / "bare.txt").write_text("(_ (0 w0) (1 w1))\n" * 20)
    words = ["data.train=bare.txt", "data.fields.labels.missing=[_]", "trainer.monitor=root_accuracy"]
    outcome = run("+experiment=trees", "trainer.epochs=2", *words)
    assert outcome.output.count("accuracy picks the best") == 1
    assert outcome.result["objective"] == outcome.result["metrics"]["valid/accuracy"]


def test_errors_are_in_the_files_units_and_mse_in_the_models(run, project):
    rows = "".join(f"{a},{a % 7},{1000 * a},{'up' if a % 2 else 'down'}\n" for a in range(100))
    (project / "big.csv").write_text("a,b,y,sign\n" + rows)
    words = ["data.train=big.csv", "data.valid=big.csv", "data.valid_fraction=null", "data.fields.y.standardize=true"]
    metrics = run("+experiment=table", "trainer.max_steps=2", *words).result["metrics"]
    variance = 1e6 * (100**2 - 1) / 12
    assert metrics["valid/rmse"] ** 2 == pytest.approx(metrics["valid/mse"] * variance, rel=1e-4)
    assert metrics["valid/r2"] == pytest.approx(1 - metrics["valid/mse"], rel=1e-4)


PLUGIN = """
import numpy as np
import treadle

class Worst(treadle.Metric, name="worst"):
    higher_is_better, units, adds_up, kinds = False, "file", "join", ("numbers",)

    def measure(self, batch):
        return [np.abs(batch.predicted - batch.target)]

    def score(self, errors):
        return errors.max()
"""


def test_a_metric_can_be_a_plug_in(run, project, monkeypatch):
    monkeypatch.setitem(METRICS, "worst", None)  # so that it is taken out afterwards
    del METRICS["worst"]
    (project / "mine.py").write_text(PLUGIN)
    assert "plugins=[FILE]" in run("+experiment=table", "trainer.monitor=worst", status=2).output
    result = run("+experiment=table", "trainer.monitor=worst", "plugins=[mine.py]").result
    assert result["objective"] == result["metrics"]["valid/worst"] > result["metrics"]["valid/rmse"]
    assert not result["maximise"]
    del METRICS["worst"]
    assert "valid/mae" in scores(run)
    METRICS["worst"] = None


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.nodes.rnn.size=5", "can't change shape"),
        ("model.nodes.logits.bias=false", "logits.bias"),
        ("data.fields.words.lower=true", "vocabulary"),
        ("split=test", "no test split"),
    ],
)
def test_overrides_that_a_checkpoint_cannot_take(run, override, message):
    run("+experiment=tags", "trainer.max_steps=1")
    assert message in run("task=evaluate", "checkpoint=last", override, status=2).output


@pytest.mark.parametrize("task", ["evaluate", "sample", "predict"])
def test_a_task_without_a_checkpoint_says_what_to_add(run, task):
    assert "checkpoint=last" in run(f"task={task}", status=2).output


def test_predictions_keep_the_order_of_the_input(run, project):
    folder = run("+experiment=tags", "trainer.epochs=6").folder
    texts = ["fly from new york to rome today", "rome", "to new york"] * 5
    expected = [["O", "O", "B-city", "I-city", "O", "B-city", "B-day"], ["B-city"], ["O", "B-city", "I-city"]] * 5
    records = treadle.load(folder).predict_records(texts)
    assert [record["tags"] for record in records] == expected
    (project / "raw.txt").write_text("\n".join(texts))
    run("task=predict", "checkpoint=last", "input=raw.txt", "output=out.jsonl")
    assert [json.loads(line) for line in (project / "out.jsonl").read_text().splitlines()] == records
    assert "would be lost" in run("task=predict", "checkpoint=last", "input=raw.txt", "output=raw.txt", status=2).output


@pytest.mark.parametrize("experiment", ["tags", "trees", "table", "words"])
def test_an_input_of_only_empty_rows_gets_records_with_no_prediction(run, experiment):
    predictor = treadle.load(run(f"+experiment={experiment}", "trainer.max_steps=1").folder)
    assert [record["line"] for record in predictor.predict_records(["", " "])] == [1, 2]
    run("task=predict", "checkpoint=last", "prompt= ", "output=empty.csv")
