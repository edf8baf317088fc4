"""A sweep from start to end: plans its jobs, launches those not yet finished, and sums up."""

from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from runner.base.console import note, say
from runner.base.paths import command_line, shown
from runner.base.secrets import scrub
from runner.config.arguments import Argument, parse_arguments
from runner.config.compose import Request, compose, pinned
from runner.config.draft import Draft
from runner.config.files import Library
from runner.config.hydra_settings import HydraSettings
from runner.config.schema import Config
from runner.jobs.execute import BAD_INPUT, FAILURE, SUCCESS
from runner.store import results
from runner.store.results import Result
from runner.sweeps import plan
from runner.sweeps.launchers import Launcher
from runner.sweeps.summary import Outcome, score, summarise
from runner.sweeps.worker import Ticket
from runner.tasks import TASKS


def run_sweep(library: Library, arguments: list[Argument], multirun: bool) -> int:
    if resumed := plan.find_sweep(arguments, multirun):
        typed = [argument.word for argument in arguments if argument.key != "resume"]
        arguments = parse_arguments(plan.Record.load(resumed).words + typed)
    sweep = Sweep(library, arguments, resumed)
    command = command_line("-m", f"resume={shown(sweep.folder)}")
    try:
        if sweep.searching:
            from runner.sweeps.search import search

            search(sweep.settings, sweep.axes, sweep.config, sweep.folder, sweep.evaluate)
        else:
            sweep.evaluate(sweep.points)
    except KeyboardInterrupt:
        note(f"\nThe sweep was interrupted. To skip its finished jobs and resume the others:\n  {command}")
        return FAILURE
    outcomes = [
        Outcome(ticket.name, ticket.group, ticket.folder, ticket.result() or Result("interrupted"))
        for ticket in sweep.tickets.values()
    ]
    rows = summarise(outcomes, sweep.config, sweep.folder, sweep.record)
    say(f"The table, the plot and the jobs are in {shown(sweep.folder)}")
    if rows and sweep.config.task == "train":
        plugins = [argument.word for argument in sweep.arguments if argument.key == "plugins"]
        say("The best: " + command_line("task=evaluate", f"checkpoint={shown(Path(rows[0].best_folder))}", *plugins))
    finished = [outcome.result.status == "finished" for outcome in outcomes]
    if all(finished) or (sweep.searching and any(finished)):  # a search is expected to try values that fail
        return SUCCESS
    say(f"To try the other jobs again: {command}")
    return BAD_INPUT if sweep.refused == len(outcomes) else FAILURE


class Sweep:
    def __init__(self, library: Library, arguments: list[Argument], folder: Path | None) -> None:
        self.library = library
        self.settings = HydraSettings(library, [argument for argument in arguments if not argument.sweep()])
        self.arguments = parse_arguments([a.word for a in plan.sweep_parameters(self.settings, arguments) + arguments])
        self.axes = [argument for argument in self.arguments if argument.sweep()]
        self.searching = "Optuna" in self.settings.section().sweeper._target_
        if self.searching and not self.axes:
            raise InputError("Optuna needs something to search, as in 'optimizer.lr=tag(log,interval(1e-4,1e-2))'.")
        self.points = [[_any_point(axis) for axis in self.axes]] if self.searching else plan.grid(self.axes)
        first = self._first_valid()
        self.config: Config = first.config(TASKS)

        self.folder = results.make_folder(folder or self.settings.folder("sweep.dir", first.draft), "multirun")
        self.settings.section().sweep.dir = str(self.folder).replace("${", "\\${")
        self.launcher = Launcher(self.settings.resolve("launcher"), self.folder / ".stop")
        self.launcher.stop_file.unlink(missing_ok=True)
        self.record = plan.Record.load(self.folder, self.config.name)
        words = [argument.word for argument in arguments if argument.key != "hydra.sweep.dir"]
        start = first.checkpoint_folder
        self.record.words = scrub([pinned(word, start) for word in words] if start else words)
        self.record.save(self.folder)
        plan.mark_last(self.folder)
        self.tickets: dict[str, Ticket] = {}
        self.refused = 0

    def evaluate(self, points: list[list[Argument]]) -> list[float | None]:
        """Runs the jobs that need it, and returns every point's validation score."""
        known, unfit = set(self.tickets), {}
        keys = []
        for differences in points:
            try:
                request = self._compose(differences)
                request.config(TASKS)
            except InputError as error:
                request = Request(Draft({"refused": plan.label(differences)}), [])
                unfit[plan.fingerprint(request, differences)] = scrub(error.message)
            keys.append(self._enrol(request, differences))
        self.record.save(self.folder)
        waiting = []
        for key in dict.fromkeys(key for key in keys if key not in known):
            ticket = self.tickets[key]
            if key in unfit:
                ticket.fail(unfit[key])
                self._done(ticket, BAD_INPUT)
            elif ticket.finished:
                say(f"Already finished: {ticket.name}")
            else:
                _mark_unfinished(ticket)
                waiting.append(ticket)
        if waiting:
            self.launcher.launch(waiting, self._done)
        results = (self.tickets[key].result() or Result("interrupted") for key in keys)
        return [score(result, self.config.trainer.monitor) for result in results]

    def _compose(self, differences: list[Argument]) -> Request:
        values = {argument.key: argument for argument in differences}
        return compose(self.library, [values.get(argument.key, argument) for argument in self.arguments])

    def _first_valid(self) -> Request:
        """A fault that every job has is reported once, before anything starts."""
        errors = []
        for differences in self.points[:50]:
            try:
                request = self._compose(differences)
                request.config(TASKS)
                return request
            except InputError as error:
                errors.append(error)
        raise errors[0]

    def _enrol(self, request: Request, differences: list[Argument]) -> str:
        """A job keeps its folder from one run of the sweep to the next, wherever it comes in the order."""
        key = plan.fingerprint(request, differences)
        name = plan.label(differences) or self.config.name
        if key not in self.record.folders:
            number = subfolder = str(len(self.record.folders))
            if self.settings.is_set("sweep.subdir"):
                dirname = name.replace(" ", ",").replace("/", "_").replace("${", "")
                job = {"num": int(number), "id": number, "override_dirname": dirname}
                subfolder = str(self.settings.resolve("sweep.subdir", request.draft, **job))
            taken = subfolder in self.record.folders.values() or (self.folder / subfolder).exists()
            self.record.folders[key] = f"{subfolder}_{key}" if taken else subfolder
        if key not in self.tickets:
            self.tickets[key] = Ticket(
                request,
                folder=self.folder / self.record.folders[key],
                name=name,
                group=plan.label(differences, repeats=False) or self.config.name,
                sweep=self.record.name,
                stop_file=self.launcher.stop_file,
                working_directory=Path.cwd(),
                config_subfolder=self.settings.output_subdir,
            )
        return key

    def _done(self, ticket: Ticket, status: int | None) -> None:
        self.refused += status == BAD_INPUT
        if result := ticket.result():
            value = score(result, self.config.trainer.monitor)
            detail = result.error or ("" if value is None else f"valid/{self.config.trainer.monitor} {value:.4f}")
            say(f"{result.status.capitalize()}: {ticket.name}  {detail}".rstrip())


def _any_point(axis: Argument) -> Argument:
    """A value from a search's range, with which to check the rest of the config."""
    sweep = axis.sweep()
    assert sweep is not None
    if sweep.is_interval_sweep():
        interval: Any = sweep.value()
        middle = (interval.start + interval.end) / 2
        return plan.point(axis.key, str(int(middle) if isinstance(interval.start, int) else middle))
    return plan.point(axis.key, next(sweep.sweep_string_iterator()))


def _mark_unfinished(ticket: Ticket) -> None:
    """So that an earlier failure isn't taken for this attempt's."""
    if (result := ticket.result()) and result.status == "failed":
        result.status, result.error = "interrupted", None
        results.write_result(ticket.folder, result)
