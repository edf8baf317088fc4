"""Searches with Hydra's Optuna sweeper, which proposes the values while Treadle runs the jobs."""

import math
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import OmegaConf

from ops.base.errors import InputError
from runner.config.arguments import Argument
from runner.config.files import hydra_errors
from runner.config.hydra_settings import HydraSettings
from runner.config.schema import Config
from runner.sweeps.plan import point
from runner.training.config import higher_is_better

Evaluate = Callable[[list[list[Argument]]], list[float | None]]


def search(settings: HydraSettings, axes: list[Argument], config: Config, folder: Path, evaluate: Evaluate) -> None:
    maximise = higher_is_better(config.trainer.monitor)
    # A failed trial counts as the worst, which steers the search away from it. NaN would abort the study.
    worst = -math.inf if maximise else math.inf

    def launch(trials: Sequence[Sequence[str]], initial_job_idx: int) -> list[JobReturn]:
        points = [[point(axis.key, word.partition("=")[2]) for axis, word in zip(axes, trial)] for trial in trials]
        scores = [worst if score is None else score for score in evaluate(points)]
        return [JobReturn(status=JobStatus.COMPLETED, _return_value=score) for score in scores]

    with warnings.catch_warnings(), hydra_errors("hydra.sweeper"):
        warnings.filterwarnings("ignore", module="optuna|hydra_plugins")
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        hydra = settings.section()
        if min(hydra.sweeper.n_trials, hydra.sweeper.n_jobs) < 1:
            raise InputError("hydra.sweeper.n_trials and hydra.sweeper.n_jobs must be at least 1.")
        hydra.sweeper.direction = "maximize" if maximise else "minimize"
        # With a seed, a second run proposes the same trials, and finds those that are done.
        if "seed" in hydra.sweeper.sampler and hydra.sweeper.sampler.seed is None:
            hydra.sweeper.sampler.seed = config.seed
        sweeper: Any = Plugins.instance()._instantiate(hydra.sweeper)
        sweeper = sweeper.sweeper
        sweeper.config = OmegaConf.create({"hydra": {"sweep": {"dir": str(folder).replace("${", "\\${")}}})
        sweeper.hydra_context = sweeper.launcher = SimpleNamespace(launch=launch)
        sweeper.sweep([_for_hydra(number, axis) for number, axis in enumerate(axes)])


def _for_hydra(number: int, axis: Argument) -> str:
    sweep = axis.sweep()
    assert sweep is not None and sweep.input_line is not None
    return f"{axis.key if axis.key.isascii() else f'key{number}'}={sweep.input_line.partition('=')[2]}"
