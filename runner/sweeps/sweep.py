"""A sweep: which of the sweeper's jobs still need to run, and what it all came to."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from hydra.core.utils import setup_globals
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from ops.base.errors import InputError
from runner.base.console import note, say
from runner.base.paths import command_line, shown
from runner.base.plugins import load_plugins
from runner.base.secrets import scrub
from runner.config.arguments import Argument
from runner.config.command import CommandLine
from runner.config.compose import compose, pinned
from runner.config.composed import ComposedConfig
from runner.config.hydra_settings import HydraSettings
from runner.config.interpolation import escaped
from runner.config.loader import Loader, job_config
from runner.config.raw import RawConfig
from runner.config.schema import Config
from runner.inference.metrics import metric_named
from runner.jobs.errors import BAD_INPUT, FAILURE, SUCCESS
from runner.jobs.pruning import Cutoffs, read_rungs
from runner.store import results
from runner.store.claims import Backup
from runner.store.results import Result
from runner.sweeps import plan, sweeper
from runner.sweeps.axes import SweptKeys, label, parameter_words, swept
from runner.sweeps.inputs import Digests, changed_inputs, input_digests, is_earlier_job, record_inputs
from runner.sweeps.launchers import JobLauncher
from runner.sweeps.plan import SweepJob
from runner.sweeps.ranking import Outcome, score
from runner.sweeps.summary import summarise
from runner.sweeps.worker import Worker, announce

MULTIRUN = "multirun"


def run_sweep(command: CommandLine, resumed: Path | None) -> int:
    sweep = Sweep(command, resumed)
    again = command_line("-m", f"resume={shown(sweep.folder)}")
    try:
        sweep.run()
    except KeyboardInterrupt:
        note(f"\nThe sweep was interrupted. To skip its finished jobs and resume the others:\n  {again}")
        return FAILURE
    outcomes = [sweep.outcome(job) for job in sweep.jobs.values()]
    rows = summarise(outcomes, sweep.config, sweep.folder, sweep.record)
    say(f"The table, the plot and the jobs are in {shown(sweep.folder)}")
    if rows and command.tasks[sweep.config.task].trains:
        plugins = [argument.word for argument in command.arguments if argument.key == "plugins"]
        best = f"checkpoint={shown(Path(rows[0].best_folder))}"
        say("The best: " + command_line(*command.flags, "task=evaluate", best, *plugins))
    finished = [outcome.result.status == "finished" for outcome in outcomes]
    if all(finished) or (not sweeper.is_grid(sweep.settings.section) and any(finished)):  # a search tries bad values
        return SUCCESS
    say(f"To try the other jobs again: {again}")
    return BAD_INPUT if sweep.refused == len(outcomes) else FAILURE


class Sweep:
    def __init__(self, typed: CommandLine, folder: Path | None) -> None:
        self.settings = HydraSettings(typed.without_axes())
        section = self.settings.section
        self.command = typed
        if sweeper.is_grid(section) or sweeper.is_optuna(section):  # another sweeper's params may mean anything
            given = parameter_words(self.settings.params)
            self.command = typed.with_arguments([]).with_words(given + [a.word for a in typed.arguments])
        self.axes = SweptKeys(self.command)
        if sweeper.is_grid(section):
            self.axes.check_grid()
        if section.launcher.get("n_jobs") == 0:
            raise InputError("hydra.launcher.n_jobs can't be 0. Give the number of workers, or -1 for one a core.")
        self.first, self.config = self._first_valid()
        self.maximise = _higher_is_better(self.config)
        self.search = None
        if sweeper.is_optuna(section):
            from runner.sweeps.search import OptunaSweeper

            options = self.settings.resolve("sweeper", self.first.raw, self.settings.for_job(Path(MULTIRUN)))
            self.search = OptunaSweeper(options, self.axes, self.config, self.maximise)
            if self.search.options.prune and not typed.tasks[self.config.task].trains:
                raise InputError(
                    f"hydra.sweeper.prune stops training early, and task={self.config.task} doesn't train."
                )

        self.folder = results.make_folder(folder or self.settings.folder("sweep.dir", self.first.raw), MULTIRUN)
        self.is_new = not (self.folder / plan.RECORD).exists()
        self.backup = Backup([self.folder / plan.RECORD, self.folder / "multirun.yaml", plan.LAST])
        self.record = plan.Record.load(self.folder, self.config.name)
        words = [argument.word for argument in typed.arguments if argument.key != "hydra.sweep.dir"]
        rerun = Path(self.config.rerun) if self.config.rerun else None
        self._runs = {"checkpoint": self.first.checkpoint_folder, "rerun": rerun}
        self._earlier_words = self.record.words
        self.record.words = scrub(typed.flags + [pinned(word, self._runs) for word in words])
        self.jobs: dict[str, SweepJob] = {}
        self.refused = 0
        self._changes_told: set[str] = set()

    def run(self) -> None:
        setup_globals()
        master = self._master()
        command = self.command
        callbacks = self.settings.callbacks(self.first.raw, master.hydra)
        # A job's own `last` would mean the job before it.
        fixed = command.with_values(
            Argument.parse(pinned(argument.word, self._runs))
            for argument in command.arguments
            if argument.key in self._runs
        )
        worker = Worker(fixed, self.folder, self.record.name)
        self.launcher = JobLauncher(master, callbacks, worker, self.config.tracking.uri)
        worker.stop_file.unlink(missing_ok=True)
        self.record.save(self.folder)
        plan.mark_last(self.folder)
        callbacks.on_multirun_start(config=master, config_name=command.library.primary)
        try:
            if self.search:
                self.search.sweep(master, self.record, self.folder, self._run_jobs)
            else:
                context = HydraContext(Loader(command.without_axes()), callbacks)
                overrides = self.axes.for_sweeper()
                sweeper.run_sweeper(master, context, self.settings.params, overrides, self.maximise, self._evaluate)
            if not self.is_new and self.refused == len(self.jobs) > 0:
                raise InputError(f"every job was refused, so {shown(self.folder)} is left as it was.")
        except InputError:
            if self.refused == len(self.jobs) or not any(job.result() for job in self.jobs.values()):
                self.backup.restore()
            raise
        callbacks.on_multirun_end(config=master, config_name=command.library.primary)

    def outcome(self, job: SweepJob) -> Outcome:
        name, group = (label(job.differences, repeats) or self.config.name for repeats in (True, False))
        result = job.result() or Result("interrupted")
        return Outcome(name, group, job.folder, result, swept(job.differences), read_rungs(job.folder))

    def _master(self) -> DictConfig:
        """Make the config that the sweeper and the launcher are set up with."""
        master = job_config(self.first, self.folder, num=0, id="0")
        master.hydra.mode = RunMode.MULTIRUN
        master.hydra.sweep.dir = escaped(str(self.folder))
        master.hydra.overrides = self.settings.section.overrides
        for part in ("launcher", "sweeper"):
            master.hydra[part].merge_with(escaped(self.settings.resolve(part, self.first.raw, master.hydra)))
        master.hydra.job.env_set = {}  # each job has its own, and a sweeper stores this config
        return master

    def _evaluate(self, proposed: Sequence[Sequence[str]]) -> list[float | None]:
        return [score(outcome.result, self.config.trainer.monitor) for outcome in self._run_jobs(proposed, None)]

    def _run_jobs(self, proposed: Sequence[Sequence[str]], cutoffs: Cutoffs | None) -> list[Outcome]:
        """Run those of the proposed jobs that need it, and return every one's outcome."""
        known = set(self.jobs)
        refusals = {}
        keys = []
        for differences in map(self.axes.differences, proposed):
            try:
                composed, raw, config = self._compose(differences)
                digests = input_digests(config, composed.checkpoint_folder)
                fingerprint = plan.fingerprint(composed, raw, differences)
                self._adopt_earlier_job(fingerprint, raw, differences)
                key = self._with_same_inputs(fingerprint, digests)
                keys.append(self._enrol(key, differences, composed))
            except InputError as error:
                keys.append(self._enrol(plan.digest({"refused": label(differences)}), differences, None))
                refusals[keys[-1]] = scrub(error.message)
        self.record.save(self.folder)
        waiting = []
        for key in dict.fromkeys(key for key in keys if key not in known):
            job = self.jobs[key]
            self.backup.add(job.folder, *results.record_paths(job.folder, None))
            if key in refusals:
                job.fail(refusals[key])
                announce(job)
                self.refused += 1
            elif job.is_done(pruning=cutoffs is not None):
                say(f"Already {self.outcome(job).result.status}: {label(job.differences) or self.config.name}")
            else:
                _mark_unfinished(job)
                waiting.append(job)
        if waiting:
            self.refused += self.launcher.launch(waiting, cutoffs)
        return [self.outcome(self.jobs[key]) for key in keys]

    def _compose(self, differences: list[Argument]) -> tuple[ComposedConfig, RawConfig, Config]:
        composed = compose(self.command.with_values(differences))
        raw = composed.resolved(Path(MULTIRUN), num=0, id="0")
        composed.refuse_unread(config := composed.config(raw))
        return composed, raw, config

    def _first_valid(self) -> tuple[ComposedConfig, Config]:
        """Compose the first valid job, so that a fault in every job is reported once, before anything starts."""
        errors = []
        for differences in self.axes.samples():
            try:
                composed, _, config = self._compose(differences)
                return composed, config
            except InputError as error:
                errors.append(error)
        raise errors[0]

    def _adopt_earlier_job(self, fingerprint: str, raw: RawConfig, differences: list[Argument]) -> None:
        """Give this fingerprint to the same job of version 0.1, whose own covered that version's shipped files."""
        folders = self.record.folders
        if fingerprint in folders or self.record.words != self._earlier_words:
            return
        same = [key for key, name in folders.items() if is_earlier_job(self.folder / name, raw, differences)]
        if len(same) == 1:
            self.record.folders = {fingerprint if key == same[0] else key: name for key, name in folders.items()}
            if "version" not in self._changes_told:
                note("Jobs that an earlier Treadle ran are kept, with its defaults. New jobs have today's.")
                self._changes_told.add("version")

    def _with_same_inputs(self, fingerprint: str, digests: Digests) -> str:
        """Return the key of the job that has this config and read these inputs, or else an unused key."""
        changes = []
        for attempt in itertools.count(1):
            key = fingerprint if attempt == 1 else f"{fingerprint}.{attempt}"
            if key not in self.record.folders:
                break
            if not (changes := changed_inputs(folder := self.folder / self.record.folders[key], digests)):
                if folder.is_dir():
                    record_inputs(folder, digests)  # a job of version 0.1 has no such record, and is taken on trust
                break
        for name in sorted(set(changes) - self._changes_told):
            note(f"{name} has changed, so the jobs that read it run again, in new folders.")
            self._changes_told.add(name)
        return key

    def _enrol(self, key: str, differences: list[Argument], composed: ComposedConfig | None) -> str:
        """Give a job its folder, which it keeps when the sweep is resumed, wherever it comes in the order."""
        folders = self.record.folders
        if key not in folders:
            subfolder = str(number := len(folders))
            if composed and composed.hydra.is_set("sweep.subdir"):
                section = composed.hydra.for_job(self.folder, num=number, id=subfolder)
                subfolder = str(composed.hydra.resolve("sweep.subdir", composed.raw, section))
            taken = subfolder in folders.values() or (self.folder / subfolder).exists()
            folders[key] = f"{subfolder}_{key}" if taken else subfolder
        self.jobs.setdefault(key, SweepJob(differences, list(folders).index(key), self.folder / folders[key]))
        return key


def _higher_is_better(config: Config) -> bool:
    try:
        return metric_named(config.trainer.monitor).higher_is_better
    except InputError:
        load_plugins(config.plugins)  # only now, since a plug-in that crashes should take down only its own job
        return metric_named(config.trainer.monitor).higher_is_better


def _mark_unfinished(job: SweepJob) -> None:
    """Clear an earlier attempt's ending, so that it isn't taken for this attempt's."""
    if (result := job.result()) and result.status in ("failed", "pruned"):
        result.status = "interrupted"
        result.error = None
        results.write_result(job.folder, result)
