"""Users' checkpoints must keep opening. If this fails, fix the reader: never write format1/ again.

It is 50 steps of a tiny `lstm_char` on project/text.txt, stopped in the middle of an epoch.
"""

import shutil
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def old_run(project):
    shutil.copytree(Path(__file__).parent / "format1", project / "old")


@pytest.fixture
def run(run_cli):
    def checked(*args):
        outcome = run_cli("threads=1", *args)
        assert outcome.status == 0 and "Traceback" not in outcome.output, outcome.output
        return outcome

    return checked


@pytest.mark.parametrize("source", ["old", "old/weights.safetensors", "old/checkpoints/step-50.safetensors"])
def test_it_scores_as_it_did(run, source):
    outcome = run("task=evaluate", f"checkpoint={source}")
    assert outcome.result["metrics"]["valid/loss"] == pytest.approx(0.0760176, rel=1e-3)
    assert "Warning" not in outcome.output


def test_it_samples_as_it_did(run):
    assert "one three four five." in run("task=sample", "checkpoint=old", "prompt=one t", "temperature=0").output


def test_it_resumes_as_it_did(run):
    metrics = run("resume=old", "trainer.max_steps=55").result["metrics"]
    assert (metrics["train/loss"], metrics["valid/loss"]) == pytest.approx((0.1043186, 0.0587495), rel=1e-3)
