"""Runs a sweeper that follows Hydra's interface, such as its grid. It proposes the jobs, and is told their scores."""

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
from runner.config.hydra_state import hydra_errors
from runner.sweeps.launchers import instantiate_plugin

RELAY = "hydra_plugins.treadle.Relay"  # Hydra makes a launcher only by a name in that package
Evaluate = Callable[[Sequence[Sequence[str]]], list[float | None]]


def is_grid(section: DictConfig) -> bool:
    return _class_name(section) == "BasicSweeper"


def is_optuna(section: DictConfig) -> bool:
    return _class_name(section) == "OptunaSweeper"


def run_sweeper(
    master: DictConfig,
    context: HydraContext,
    params: dict[str, Any],
    overrides: list[str],
    maximise: bool,
    evaluate: Evaluate,
) -> None:
    """Run the sweeper. `params` are hydra.sweeper.params, and `overrides` are those that hold several values."""
    master = copy.deepcopy(master)
    with warnings.catch_warnings(), hydra_errors("hydra.sweeper"), open_dict(master.hydra):
        warnings.filterwarnings("ignore", module="hydra_plugins")
        if not is_grid(master.hydra) and params:
            OmegaConf.update(master.hydra.sweeper, "params", params, force_add=True)
        Plugins.instance().class_name_to_class[RELAY] = Relay
        launcher: Any = OmegaConf.to_container(master.hydra.launcher)
        master.hydra.launcher = {**launcher, "_target_": RELAY, "_recursive_": False}
        # A failed job counts as the worst, which steers a search away from it. An error or NaN would end the search.
        sweeper = instantiate_plugin(Sweeper, master, context, _Scores(evaluate, -math.inf if maximise else math.inf))
        if is_grid(master.hydra):
            sweeper.validate_batch_is_legal = lambda batch: None  # one bad job must not stop the rest
        sweeper.sweep(overrides)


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
