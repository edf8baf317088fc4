"""`precision`, on processors that have bfloat16 and lack it. The kernels run on either, in software if need be."""

from types import SimpleNamespace

import pytest

import treadle
from ops.plan import compact, compute
from tests.tiny import TINY, write_tiny


@pytest.fixture
def processor(tmp_path, monkeypatch):
    """Only the check is misled: kernels must still be compiled for the real processor."""
    write_tiny(tmp_path)
    claimed = SimpleNamespace(BFLOAT16=True, gains_from_bfloat16=lambda: True)
    monkeypatch.setattr(compute, "cpu", claimed)
    return claimed


def test_it_is_refused_with_the_reason(run_cli, processor):
    processor.BFLOAT16 = False
    refused = run_cli(*TINY, "precision=bfloat16")
    assert refused.status == 2 and "needs a processor with AVX-512 BF16" in refused.output


def test_it_rounds_but_trains_alike(run_cli, processor):
    whole, half = (run_cli(*TINY, *words).result["metrics"]["train/loss"] for words in ([], ["precision=bfloat16"]))
    assert half != whole and half == pytest.approx(whole, rel=1e-3)


def test_its_checkpoint_opens_on_any_processor(run_cli, processor):
    trained = run_cli(*TINY, "precision=bfloat16", "hydra.run.dir=m").result["metrics"]
    processor.BFLOAT16 = False
    evaluated = run_cli("task=evaluate", "checkpoint=m", "tracking.enabled=false").result["metrics"]
    assert evaluated["valid/loss"] == pytest.approx(trained["valid/loss"], rel=1e-3)
    assert "Use precision=float32" in run_cli("resume=m", "trainer.max_steps=8").output
    assert run_cli("resume=m", "trainer.max_steps=8", "precision=float32").result["steps"] == 8


def test_auto_trains_in_bfloat16_only_where_that_gains_and_validates_in_float32(run_cli, processor):
    def metrics(*words):
        return run_cli(*TINY, *words).result["metrics"]

    auto = metrics("precision=auto", "hydra.run.dir=m")
    assert auto["train/loss"] == metrics("precision=bfloat16")["train/loss"]
    evaluated = run_cli("task=evaluate", "checkpoint=m", "tracking.enabled=false").result["metrics"]
    assert auto["valid/loss"] == evaluated["valid/loss"]
    processor.gains_from_bfloat16 = lambda: False
    assert metrics("precision=auto")["train/loss"] == metrics()["train/loss"] != auto["train/loss"]


@pytest.mark.slow
def test_int8_reaches_the_tasks_python_and_the_server(run_cli, processor, monkeypatch):
    import mlflow.pyfunc

    monkeypatch.setattr(compact, "LEAST_FLOATS", 1)
    trained = run_cli(*TINY, "precision=int8", "hydra.run.dir=m").result["metrics"]
    common = ("checkpoint=m", "tracking.enabled=false")
    exact, rounded = (
        run_cli("task=evaluate", *common, f"precision={name}").result["metrics"]["valid/loss"]
        for name in ("float32", "int8")
    )
    assert trained["valid/loss"] == exact != rounded == pytest.approx(exact, rel=1e-2)
    assert treadle.load("m", precision="int8").usual_predictor.network.compute.precision == "int8"
    with pytest.raises(treadle.InputError, match="int8"):
        treadle.load("m", precision="int4")
    assert "only an MLflow export" in run_cli("task=export", *common, "precision=int8", "output=m.onnx").output
    assert run_cli("task=export", *common, "precision=int8", "output=served").status == 0
    assert mlflow.pyfunc.load_model("served").unwrap_python_model().model.compute.precision == "int8"
