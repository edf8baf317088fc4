"""`hydra/sweeper=optuna`: Optuna proposes trials through `ask`, and hears their scores through `tell`."""

from __future__ import annotations

import itertools
import math
import random
import statistics
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import IntervalSweep, Override, QuotedString, RangeSweep
from hydra.utils import get_method, instantiate
from omegaconf import DictConfig, OmegaConf

from ops.base.atomic import replacing
from ops.base.errors import InputError
from runner.base.console import warn
from runner.base.secrets import scrub
from runner.base.yaml_files import to_yaml
from runner.config.arguments import Argument
from runner.config.hydra_state import hydra_errors, import_from_project
from runner.config.schema import Config
from runner.jobs.pruning import Cutoffs, RungScores
from runner.store.results import read_overrides
from runner.sweeps.axes import MAX_JOBS, REPEATS, SweptKeys
from runner.sweeps.plan import Record
from runner.sweeps.ranking import Outcome, score

try:
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
    from optuna.trial import TrialState
except ImportError:
    raise InputError(
        'hydra/sweeper=optuna needs its extra. In the clone: pip install ".[optuna]" (./run uses .venv/bin/pip).'
    ) from None

BEST = "optimization_results.yaml"
ORIGIN = "treadle.trial"  # the attribute by which a sweep knows its own trials in a stored study
RunJobs = Callable[[Sequence[Sequence[str]], Cutoffs | None], list[Outcome]]


@dataclass(frozen=True)
class SearchOptions:
    """The keys of conf/hydra/sweeper/optuna.yaml."""

    n_trials: int
    n_jobs: int
    prune: bool
    seeds: int
    direction: str | list[str] | None
    storage: Any
    study_name: str | None
    custom_search_space: str | None

    def __post_init__(self) -> None:
        for name in ("n_trials", "n_jobs", "seeds"):
            if type(value := getattr(self, name)) is not int or not 1 <= value <= MAX_JOBS:
                raise InputError(f"hydra.sweeper.{name} must be a whole number from 1 to {MAX_JOBS:,}, not {value}.")
        if not isinstance(self.prune, bool):
            raise InputError(f"hydra.sweeper.prune must be true or false, not {self.prune}.")


class OptunaSweeper:
    """A trial is one job for each seed and fold, and its score is their mean.

    A proposal depends only on the seed, the trial's number and the trials before it. A resumed search enqueues the
    trials in its record, finds their jobs done, and so goes on as if it had never stopped.
    """

    def __init__(self, settings: dict[str, Any], axes: SweptKeys, config: Config, maximise: bool) -> None:
        self.options = SearchOptions(**{name: settings.get(name) for name in SearchOptions.__annotations__})  # type: ignore[arg-type]
        self._monitor = config.trainer.monitor
        self.maximise = _direction(self.options.direction, maximise, self._monitor)
        self._sampler = {key: value for key, value in settings["sampler"].items() if value is not None}
        self._seed = self._sampler.pop("seed", config.seed)
        self._repeats = _repeats(axes, self.options.seeds, config.seed)
        sweeps = {name: sweep for name, sweep in axes.sweeps.items() if name not in REPEATS}
        self._keys = {name: axes.key_of(name) for name in sweeps}
        self._space = {name: _distribution(self._keys[name], sweep) for name, sweep in sweeps.items()}
        self._texts = {name: _choices(sweep) for name, sweep in sweeps.items() if self._is_choice(name)}
        if not self._space and not self.options.custom_search_space:
            raise InputError(
                "Optuna needs something to search, as in 'optimizer.lr=tag(log,interval(1e-4,1e-2))'. "
                "It averages over seeds and folds, and doesn't search them."
            )
        self._grid = self._grid_points() if self._sampler.get("_target_", "").endswith("GridSampler") else None
        self._rivals: dict[Path, RungScores] = {}

    def sweep(self, master: DictConfig, record: Record, folder: Path, run_jobs: RunJobs) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        import_from_project()
        record.trials = record.trials or self._trials_of_jobs(record, folder)
        count = min(self.options.n_trials, len(self._grid)) if self._grid else self.options.n_trials
        direction = "maximize" if self.maximise else "minimize"
        study = optuna.create_study(direction=direction)
        stored = self._stored_study(record.name, direction)
        origins = set()
        for trial in stored.get_trials(states=(TrialState.COMPLETE, TrialState.PRUNED)) if stored else ():
            origins.add(origin := trial.user_attrs.get(ORIGIN, ""))
            if not origin.startswith(f"{record.name}/"):
                study.add_trial(trial)
        for first in range(0, count, self.options.n_jobs):
            numbers = range(first, min(first + self.options.n_jobs, count))
            trials = [self._ask(study, number, record, master) for number in numbers]
            for number, trial, outcomes in zip(numbers, trials, self._run(trials, run_jobs), strict=True):
                trial.set_user_attr(ORIGIN, origin := f"{record.name}/{number}")
                ended = self._tell(study, trial, outcomes)
                if stored and origin not in origins:
                    stored.add_trial(ended)
            self._write_best(study, folder)

    def _ask(self, study: optuna.Study, number: int, record: Record, master: DictConfig) -> optuna.Trial:
        with hydra_errors("hydra.sweeper.sampler"), warnings.catch_warnings(action="ignore"):
            if self._grid:
                study.enqueue_trial(self._grid[number])
            else:
                study.sampler = instantiate(self._sampler, seed=self._trial_seed(study), _convert_="all")
                if number < len(record.trials) and self._fits(record.trials[number]):
                    study.enqueue_trial(record.trials[number])
            try:
                trial = study.ask(self._space)
            except ImportError as error:
                raise InputError(f"hydra.sweeper.sampler needs a package: pip install {error.name}") from None
        if self.options.custom_search_space:
            try:
                extend = get_method(self.options.custom_search_space)
            except (ImportError, ValueError) as error:
                raise InputError(f"hydra.sweeper.custom_search_space: {str(error).splitlines()[0]}") from None
            extend(master, trial)
        record.trials[number : number + 1] = [scrub(trial.params)]
        return trial

    def _trial_seed(self, study: optuna.Study) -> int:
        return random.Random(f"{self._seed}/{len(study.get_trials(deepcopy=False))}").getrandbits(31)

    def _run(self, trials: list[optuna.Trial], run_jobs: RunJobs) -> list[list[Outcome]]:
        """Return each trial's jobs. With pruning, the first decides whether the other seeds and folds run at all."""
        jobs = [[self._words(trial) + repeat for repeat in self._repeats] for trial in trials]
        outcomes: list[list[Outcome]] = [[] for _ in trials]
        if self.options.prune:
            cutoffs = Cutoffs.from_rivals(list(self._rivals.values()), self.maximise)
            firsts = run_jobs([own[0] for own in jobs], cutoffs)
            # A trial that failed later must set no cutoff, or it could leave the search with no winner.
            self._rivals |= {first.folder: first.rungs for first in firsts if first.result.status != "failed"}
            outcomes = [[first] for first in firsts]
            jobs = [own[1:] if first.result.status == "finished" else [] for own, first in zip(jobs, firsts)]
        rest = iter(run_jobs([words for own in jobs for words in own], None))
        return [done + [next(rest) for _ in own] for done, own in zip(outcomes, jobs)]

    def _tell(self, study: optuna.Study, trial: optuna.Trial, outcomes: list[Outcome]) -> optuna.trial.FrozenTrial:
        for rung, value in outcomes[0].rungs.items():
            trial.report(value, round(1000 * rung))
        if outcomes[0].result.status == "pruned":
            return study.tell(trial, state=TrialState.PRUNED)
        if all(outcome.result.status == "finished" for outcome in outcomes):
            scores = [score(outcome.result, self._monitor) for outcome in outcomes]
            if None not in scores:
                return study.tell(trial, statistics.fmean(scores))  # type: ignore[arg-type]
        # A sampler ignores a trial that is marked as failed, and would go on proposing its neighbours.
        return study.tell(trial, -math.inf if self.maximise else math.inf)

    def _words(self, trial: optuna.Trial) -> list[str]:
        texts = {name: self._texts.get(name, {}).get(value, value) for name, value in trial.params.items()}
        return [f"{name}={'null' if text is None else text}" for name, text in texts.items()]

    def _is_choice(self, name: str) -> bool:
        return isinstance(self._space[name], CategoricalDistribution)

    def _fits(self, params: dict[str, Any]) -> bool:
        """Whether a recorded trial lies in the search space, which a resumed command may have changed."""
        known = {name: value for name, value in params.items() if name in self._space}
        try:
            optuna.trial.create_trial(params=known, distributions={name: self._space[name] for name in known}, value=0)
        except (ValueError, TypeError):
            return False
        return True

    def _trials_of_jobs(self, record: Record, folder: Path) -> list[dict[str, Any]]:
        """Recover the trials from the jobs' own overrides, for a record that doesn't list them."""
        trials: list[dict[str, Any]] = []
        for subfolder in record.folders.values():
            typed = {each.key: each.text for each in map(Argument.parse, read_overrides(folder / subfolder))}
            with suppress(KeyError, ValueError):
                params = {name: self._value(name, str(typed[key])) for name, key in self._keys.items()}
                trials += [params] if params not in trials else []
        return trials

    def _value(self, name: str, text: str) -> Any:
        if self._is_choice(name):
            texts = self._texts[name]
            return {spelling: value for value in texts for spelling in (str(value), texts[value])}[text]
        return int(text) if isinstance(self._space[name], IntDistribution) else float(text)

    def _grid_points(self) -> list[dict[str, Any]]:
        """List the grid's points in a seeded order. Optuna's GridSampler works only inside `study.optimize`."""
        columns = []
        for name, each in self._space.items():
            if self._is_choice(name):
                columns.append(each.choices)
            elif each.step is None:
                raise InputError(f"the grid sampler needs a list or a range for {self._keys[name]}, not an interval.")
            else:
                count = min(round((each.high - each.low) / each.step), MAX_JOBS) + 1
                columns.append([round(each.low + place * each.step, 12) for place in range(count)])
        if math.prod(map(len, columns)) > MAX_JOBS:
            raise InputError(f"the grid has more than {MAX_JOBS:,} points. Use hydra/sweeper/sampler=random.")
        points = [dict(zip(self._space, values)) for values in itertools.product(*columns)]
        return random.Random(self._seed).sample(points, len(points))

    def _stored_study(self, sweep: str, direction: str) -> optuna.Study | None:
        """Open the study in hydra.sweeper.storage. The search learns from its trials, and adds its own."""
        if (storage := self.options.storage) is None:
            return None
        try:
            storage = storage if isinstance(storage, str) else instantiate(OmegaConf.create(storage))
            name = str(self.options.study_name or sweep)
            study = optuna.create_study(storage=storage, study_name=name, direction=direction, load_if_exists=True)
        except Exception as error:  # Optuna passes on whatever SQLAlchemy and its drivers raise
            raise InputError(f"can't open hydra.sweeper.storage: {scrub(str(error)).splitlines()[0]}") from None
        if [each.name.lower() for each in study.directions] != [direction]:
            raise InputError(f"the stored study {name!r} doesn't {direction}. Choose another hydra.sweeper.study_name.")
        return study

    def _write_best(self, study: optuna.Study, folder: Path) -> None:
        with suppress(ValueError):  # no trial is complete yet
            if math.isfinite((best := study.best_trial).value):
                params = {self._keys.get(name, name): value for name, value in best.params.items()}
                with replacing(folder / BEST) as partial:
                    content = {"name": "optuna", "best_params": scrub(params), "best_value": best.value}
                    partial.write_text(to_yaml(content), encoding="utf-8")


def _direction(chosen: str | list[str] | None, maximise: bool, monitor: str) -> bool:
    """Return whether the search maximises."""
    natural = "maximize" if maximise else "minimize"
    direction = chosen[0] if isinstance(chosen, list) and len(chosen) == 1 else chosen or natural
    if direction not in ("maximize", "minimize"):
        raise InputError("hydra.sweeper.direction must be minimize or maximize. A job has one score, trainer.monitor.")
    if direction != natural:
        warn(f"hydra.sweeper.direction={direction} searches for the worst {monitor} (trainer.monitor).")
    return direction == "maximize"


def _repeats(axes: SweptKeys, seeds: int, first_seed: int) -> list[list[str]]:
    """List the overrides of each job that a trial is averaged over."""
    if seeds > 1 and "seed" in axes.sweeps:
        raise InputError("give hydra.sweeper.seeds=N or several values of seed, not both.")
    columns = [[f"seed={first_seed + offset}" for offset in range(seeds)]] if seeds > 1 else []
    for name in (name for name in REPEATS if name in axes.sweeps):
        if not axes.sweeps[name].is_discrete_sweep():
            raise InputError(f"a trial is averaged over each {name}, so give a list or a range, not an interval.")
        texts = itertools.islice(axes.sweeps[name].sweep_string_iterator(), MAX_JOBS + 1)
        columns.append([f"{name}={text}" for text in texts])
    if math.prod(map(len, columns)) > MAX_JOBS:
        raise InputError(f"a trial can be averaged over at most {MAX_JOBS:,} seeds and folds.")
    return [list(words) for words in itertools.product(*columns)]


def _distribution(key: str, sweep: Override) -> optuna.distributions.BaseDistribution:
    values = sweep.value()
    with hydra_errors(key):
        if isinstance(values, IntervalSweep):
            kind = IntDistribution if isinstance(values.start, int) else FloatDistribution
            return kind(values.start, values.end, log="log" in values.tags)
        if isinstance(values, RangeSweep) and not values.shuffle:
            every: Any = values.range()  # it leaves out its end, as in a grid
            every = every if isinstance(every, range) else list(itertools.islice(every, 100 * MAX_JOBS))
            low, high = sorted((every[0], every[-1]))
            kind = IntDistribution if isinstance(low, int) else FloatDistribution
            return kind(low, high, step=abs(values.step or 1))
        return CategoricalDistribution(list(_choices(sweep)))


def _choices(sweep: Override) -> dict[Any, str]:
    """Map each value, as Optuna stores it, to its text in an override."""
    choices = {}
    for value, text in zip(sweep.sweep_iterator(), sweep.sweep_string_iterator(), strict=True):
        plain = value.text if isinstance(value, QuotedString) else value
        choices[text if isinstance(plain, list | dict) else plain] = text
    return choices
