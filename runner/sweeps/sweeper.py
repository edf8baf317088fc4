"""Runs Hydra's sweeper, whichever it is. It proposes the jobs, and is told only their scores."""

import copy
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict

from ops.base.errors import InputError
from runner.base.console import warn
from runner.base.plugins import load_plugins
from runner.config.hydra_settings import HydraSettings
from runner.config.hydra_state import hydra_errors
from runner.config.schema import Config
from runner.inference.metrics import metric_named
from runner.sweeps.axes import SweptKeys
from runner.sweeps.plugins import set_up

RELAY = "hydra_plugins.treadle.Relay"  # Hydra makes a launcher only by a name in that package
Evaluate = Callable[[Sequence[Sequence[str]]], list[float | None]]


def is_grid(section: DictConfig) -> bool:
    return _class_name(section) == "BasicSweeper"


def is_optuna(section: DictConfig) -> bool:
    return _class_name(section) == "OptunaSweeper"


def check_sweeper(section: DictConfig, axes: SweptKeys) -> None:
    if is_grid(section):
        axes.check_grid()
    elif is_optuna(section):
        sweeper = section.sweeper
        if not (axes.arguments or sweeper.custom_search_space or sweeper.search_space):
            raise InputError("Optuna needs something to search, as in 'optimizer.lr=tag(log,interval(1e-4,1e-2))'.")
        if min(sweeper.n_trials, sweeper.n_jobs) < 1:
            raise InputError("hydra.sweeper.n_trials and hydra.sweeper.n_jobs must be at least 1.")


def higher_is_better(config: Config) -> bool:
    try:
        return metric_named(config.trainer.monitor).higher_is_better
    except InputError:
        load_plugins(config.plugins)  # only now, since a plug-in that crashes should take down only its own job
        return metric_named(config.trainer.monitor).higher_is_better


def run_sweeper(
    master: DictConfig,
    context: HydraContext,
    settings: HydraSettings,
    axes: SweptKeys,
    config: Config,
    evaluate: Evaluate,
) -> None:
    master, maximise, inclusive = copy.deepcopy(master), higher_is_better(config), False
    with warnings.catch_warnings(), hydra_errors("hydra.sweeper"), open_dict(master.hydra):
        warnings.filterwarnings("ignore", module="optuna|hydra_plugins")
        if is_optuna(master.hydra):
            maximise = _prepare_optuna(master.hydra.sweeper, settings, config, maximise)
            inclusive = not master.hydra.sweeper.sampler._target_.endswith("GridSampler")
        elif not is_grid(master.hydra) and settings.params:
            OmegaConf.update(master.hydra.sweeper, "params", settings.params, force_add=True)
        Plugins.instance().class_name_to_class[RELAY] = Relay
        launcher: Any = OmegaConf.to_container(master.hydra.launcher)
        master.hydra.launcher = {**launcher, "_target_": RELAY, "_recursive_": False}
        # A failed job counts as the worst, which steers a search away from it. An error or NaN would end the search.
        sweeper = set_up(Sweeper, master, context, _Scores(evaluate, -math.inf if maximise else math.inf))
        if is_grid(master.hydra):
            sweeper.validate_batch_is_legal = lambda batch: None  # one bad job must not stop the rest
        sweeper.sweep(axes.for_sweeper(inclusive))


def _prepare_optuna(sweeper: DictConfig, settings: HydraSettings, config: Config, maximise: bool) -> bool:
    """Returns the direction of the search."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    # With a seed, a second run proposes the same trials, and finds those that are done.
    if "seed" in sweeper.sampler and sweeper.sampler.seed is None:
        sweeper.sampler.seed = config.seed
    natural = "maximize" if maximise else "minimize"
    if not settings.is_set("sweeper.direction"):
        sweeper.direction = natural
    chosen = sweeper.direction[0] if OmegaConf.is_list(sweeper.direction) and len(sweeper.direction) == 1 else None
    if (direction := str(chosen or sweeper.direction).rpartition(".")[2]) not in ("maximize", "minimize"):
        raise InputError("hydra.sweeper.direction must be minimize or maximize. A job has one score, trainer.monitor.")
    if direction != natural:
        warn(f"hydra.sweeper.direction={direction} searches for the worst {config.trainer.monitor} (trainer.monitor).")
    return direction == "maximize"


def _class_name(section: DictConfig) -> str:
    return str(OmegaConf.select(section, "sweeper._target_")).rpartition(".")[2]


@dataclass
class _Scores:
    """Stands in for the task function, which a sweeper only hands on to its launcher."""

    evaluate: Evaluate
    worst: float

    def __call__(self, config: DictConfig) -> None:
        raise InputError("a sweeper must run its jobs through Plugins.instance().instantiate_launcher(...).")


class Relay(Launcher):
    """The launcher that the sweeper sees. Behind it, jobs that have finished are skipped and the rest are launched."""

    def __init__(self, **settings: Any) -> None:
        pass

    def setup(self, *, hydra_context: HydraContext, task_function: Any, config: DictConfig) -> None:
        self._scores: _Scores = task_function

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> list[JobReturn]:
        values = [self._scores.worst if score is None else score for score in self._scores.evaluate(job_overrides)]
        return [
            JobReturn(list(words), status=JobStatus.COMPLETED, _return_value=value)
            for words, value in zip(job_overrides, values)
        ]
