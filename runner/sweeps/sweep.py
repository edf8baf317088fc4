"""A sweep: which of the sweeper's jobs still need to run, and what it all came to."""

from collections.abc import Sequence
from pathlib import Path

from hydra.core.utils import setup_globals
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from ops.base.errors import InputError
from runner.base.console import note, say
from runner.base.paths import command_line, shown
from runner.base.secrets import scrub
from runner.config.arguments import Argument
from runner.config.command import Command
from runner.config.compose import compose, pinned
from runner.config.draft import Draft
from runner.config.hydra_settings import HydraSettings
from runner.config.interpolation import escaped
from runner.config.loader import Loader, job_config
from runner.config.request import Request
from runner.config.schema import Config
from runner.jobs.execute import BAD_INPUT, FAILURE, SUCCESS
from runner.store import results
from runner.store.claims import Backup
from runner.store.results import Result
from runner.sweeps import plan, sweeper
from runner.sweeps.axes import SweptKeys, label, parameter_words, swept
from runner.sweeps.launchers import Launching
from runner.sweeps.plan import Ticket
from runner.sweeps.ranking import Outcome, score
from runner.sweeps.summary import summarise
from runner.sweeps.worker import Worker, announce

MULTIRUN = "multirun"


def run_sweep(command: Command, resumed: Path | None) -> int:
    sweep = Sweep(command, resumed)
    again = command_line("-m", f"resume={shown(sweep.folder)}")
    try:
        sweep.run()
    except KeyboardInterrupt:
        note(f"\nThe sweep was interrupted. To skip its finished jobs and resume the others:\n  {again}")
        return FAILURE
    outcomes = [sweep.outcome(ticket) for ticket in sweep.tickets.values()]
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
    def __init__(self, typed: Command, folder: Path | None) -> None:
        self.settings = HydraSettings(typed.without_axes())
        section, self.command = self.settings.section, typed
        if sweeper.is_grid(section) or sweeper.is_optuna(section):  # another sweeper's params may mean anything
            given = parameter_words(self.settings.params)
            self.command = typed.with_arguments([]).with_words(given + [a.word for a in typed.arguments])
        self.axes = SweptKeys(self.command)
        sweeper.check_sweeper(section, self.axes)
        if section.launcher.get("n_jobs") == 0:
            raise InputError("hydra.launcher.n_jobs can't be 0. Give the number of workers, or -1 for one a core.")
        self.first, self.config = self._first_valid()
        sweeper.higher_is_better(self.config)  # for its error

        self.folder = results.make_folder(folder or self.settings.folder("sweep.dir", self.first.draft), MULTIRUN)
        self.is_new = not (self.folder / plan.RECORD).exists()
        self.backup = Backup([self.folder / plan.RECORD, self.folder / "multirun.yaml", plan.LAST])
        self.record = plan.Record.load(self.folder, self.config.name)
        words = [argument.word for argument in typed.arguments if argument.key != "hydra.sweep.dir"]
        self.record.words = scrub(typed.flags + [pinned(word, self.first.checkpoint_folder) for word in words])
        self.tickets: dict[str, Ticket] = {}
        self.refused = 0

    def run(self) -> None:
        setup_globals()
        master, command = self._master(), self.command
        callbacks = self.settings.callbacks(self.first.draft, master.hydra)
        # A job's own `last` would mean the job before it.
        fixed = command.with_values(
            Argument.parse(pinned(argument.word, self.first.checkpoint_folder))
            for argument in command.arguments
            if argument.key == "checkpoint"
        )
        worker = Worker(fixed, self.folder, self.record.name)
        self.launching = Launching(master, callbacks, worker, self.config.tracking.uri)
        worker.stop_file.unlink(missing_ok=True)
        self.record.save(self.folder)
        plan.mark_last(self.folder)
        callbacks.on_multirun_start(config=master, config_name=command.library.primary)
        try:
            context = HydraContext(Loader(command.without_axes()), callbacks)
            sweeper.run_sweeper(master, context, self.settings, self.axes, self.config, self._evaluate)
            if not self.is_new and self.refused == len(self.tickets) > 0:
                raise InputError(f"every job was refused, so {shown(self.folder)} is left as it was.")
        except InputError:
            if self.refused == len(self.tickets) or not any(ticket.result() for ticket in self.tickets.values()):
                self.backup.restore()
            raise
        callbacks.on_multirun_end(config=master, config_name=command.library.primary)

    def outcome(self, ticket: Ticket) -> Outcome:
        name, group = (label(ticket.differences, repeats) or self.config.name for repeats in (True, False))
        result = ticket.result() or Result("interrupted")
        return Outcome(name, group, ticket.folder, result, swept(ticket.differences))

    def _master(self) -> DictConfig:
        """The config that the sweeper and the launcher are set up with."""
        master = job_config(self.first, self.folder, num=0, id="0")
        master.hydra.mode, master.hydra.sweep.dir = RunMode.MULTIRUN, escaped(str(self.folder))
        master.hydra.overrides = self.settings.section.overrides
        for part in ("launcher", "sweeper"):
            master.hydra[part].merge_with(escaped(self.settings.resolve(part, self.first.draft, master.hydra)))
        master.hydra.job.env_set = {}  # each job has its own, and a sweeper stores this config
        return master

    def _evaluate(self, proposed: Sequence[Sequence[str]]) -> list[float | None]:
        """Runs the jobs that need it, and returns every one's validation score."""
        known, unfit, keys = set(self.tickets), {}, []
        for differences in map(self.axes.differences, proposed):
            try:
                request, draft, _ = self._compose(differences)
                keys.append(self._enrol(plan.fingerprint(request, draft, differences), differences, request))
            except InputError as error:
                keys.append(self._enrol(plan.digest({"refused": label(differences)}), differences, None))
                unfit[keys[-1]] = scrub(error.message)
        self.record.save(self.folder)
        waiting = []
        for key in dict.fromkeys(key for key in keys if key not in known):
            ticket = self.tickets[key]
            self.backup.add(ticket.folder, *results.record_paths(ticket.folder, None))
            if key in unfit:
                ticket.fail(unfit[key])
                announce(ticket)
                self.refused += 1
            elif ticket.finished:
                say(f"Already finished: {label(ticket.differences) or self.config.name}")
            else:
                _mark_unfinished(ticket)
                waiting.append(ticket)
        if waiting:
            self.refused += self.launching.launch(waiting)
        return [score(self.outcome(self.tickets[key]).result, self.config.trainer.monitor) for key in keys]

    def _compose(self, differences: list[Argument]) -> tuple[Request, Draft, Config]:
        request = compose(self.command.with_values(differences))
        draft = request.resolved(Path(MULTIRUN), num=0, id="0")
        request.refuse_unread(config := request.config(draft))
        return request, draft, config

    def _first_valid(self) -> tuple[Request, Config]:
        """A fault that every job has is reported once, before anything starts."""
        errors = []
        for differences in self.axes.samples():
            try:
                request, _, config = self._compose(differences)
                return request, config
            except InputError as error:
                errors.append(error)
        raise errors[0]

    def _enrol(self, key: str, differences: list[Argument], request: Request | None) -> str:
        """A job keeps its folder from one run of the sweep to the next, wherever it comes in the order."""
        folders = self.record.folders
        if key not in folders:
            subfolder = str(number := len(folders))
            if request and request.hydra.is_set("sweep.subdir"):
                section = request.hydra.for_job(self.folder, num=number, id=subfolder)
                subfolder = str(request.hydra.resolve("sweep.subdir", request.draft, section))
            taken = subfolder in folders.values() or (self.folder / subfolder).exists()
            folders[key] = f"{subfolder}_{key}" if taken else subfolder
        self.tickets.setdefault(key, Ticket(differences, list(folders).index(key), self.folder / folders[key]))
        return key


def _mark_unfinished(ticket: Ticket) -> None:
    """So that an earlier failure isn't taken for this attempt's."""
    if (result := ticket.result()) and result.status == "failed":
        result.status, result.error = "interrupted", None
        results.write_result(ticket.folder, result)
