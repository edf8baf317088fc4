"""`precision=bfloat16`, on processors that have it and lack it. The kernels run on either, in software if need be."""

from types import SimpleNamespace

import pytest

from runner.jobs import models
from tests.tiny import TINY, write_tiny


@pytest.fixture
def processor(tmp_path, monkeypatch):
    """Only the check is misled: kernels must still be compiled for the real processor."""
    write_tiny(tmp_path)
    monkeypatch.setattr(models, "cpu", claimed := SimpleNamespace(BFLOAT16=True))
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
