import signal

import pytest

from runner.jobs import training
from runner.training.callback import Callback


@pytest.fixture
def callbacks(monkeypatch):
    """A list of callbacks that every run is given, in its refit too if they have `in_refit`."""
    given = []
    prepare = training.prepare

    def with_given(job, run, *others):
        run.trainer.callbacks += given
        if run.refit:
            run.refit.callbacks.extend(each for each in given if getattr(each, "in_refit", False))
        prepare(job, run, *others)

    monkeypatch.setattr(training, "prepare", with_given)
    return given


@pytest.fixture
def interrupt_at(callbacks):
    """Sends SIGTERM after a step of the next run, or of its refit."""

    class Interrupt(Callback):
        def __init__(self, step, in_refit):
            self.step = step
            self.in_refit = in_refit

        def on_step(self, run):
            if run.step == self.step and bool(run.stage.replay) == self.in_refit:
                self.step = None
                signal.raise_signal(signal.SIGTERM)

    return lambda step, in_refit=False: callbacks.append(Interrupt(step, in_refit))
