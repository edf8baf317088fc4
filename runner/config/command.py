"""A command line's words, understood against the config files and the tasks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from runner.base.options import type_at
from runner.base.paths import Project, within
from runner.base.secrets import forget_kept_texts
from runner.config.arguments import Argument, last_of_each
from runner.config.hydra_state import borrowing_hydra
from runner.config.library import PRIMARY, Library, Selection
from runner.config.schema import GROUPS, SHARED, Config
from runner.config.task import Tasks

CONFIG_DIR = "--config-dir="
CONFIG_NAME = "--config-name="


@dataclass(frozen=True)
class CommandLine:
    """A parsed command line, with the config files that it reads. It can be sent to a sweep's workers."""

    project: Project
    library: Library
    tasks: Tasks
    flags: list[str]  # those that choose config files
    arguments: list[Argument]  # the last of each key, in order
    started: datetime  # what ${now:...} gives, in every job of a sweep alike

    def with_words(self, words: Iterable[str]) -> "CommandLine":
        """Return the command line with these overrides added at its end."""
        parsed = last_of_each([*self.arguments, *map(Argument.parse, words)])
        task = next((argument.text or "" for argument in parsed if argument.key == "task"), Config.task)
        return replace(self, arguments=[self._declared(argument, task) for argument in parsed])

    def with_arguments(self, arguments: Iterable[Argument]) -> "CommandLine":
        return replace(self, arguments=last_of_each(arguments))

    def with_values(self, arguments: Iterable[Argument]) -> "CommandLine":
        """Return the command line with each argument replaced in place, since the order of overrides matters."""
        merged = {argument.key: argument for argument in (*self.arguments, *arguments)}
        return self.with_arguments([]).with_words(argument.word for argument in merged.values())

    def without_axes(self) -> "CommandLine":
        """Return the command line without its swept keys: what all the jobs of a sweep have in common."""
        return replace(self, arguments=[argument for argument in self.arguments if not argument.sweep()])

    def typed(self, key: str) -> Argument | None:
        return next((argument for argument in self.arguments if argument.key == key), None)

    @property
    def choices(self) -> list[Argument]:
        """Return the arguments that choose a group's file, except those that only empty a shipped section."""
        chosen = (argument for argument in self.arguments if argument.is_choice)
        return [choice for choice in chosen if choice.key not in (*GROUPS, "experiment") or choice.value() is not None]

    @property
    def selection(self) -> Selection:
        return self.library.select(self.choices)

    def _declared(self, argument: Argument, task: str) -> Argument:
        group = argument.key.partition("@")[0]
        could_choose = "." not in group and not (argument.text or "").startswith("{")
        if could_choose and ("/" in group or self.library.is_group(group)):
            return replace(argument, is_choice=True)
        owner: Any = Config
        if argument.key.partition(".")[0] not in (*SHARED, "hydra") and task in self.tasks:
            owner = self.tasks[task].options
        return replace(argument, kind=type_at(owner, argument.key))


@contextmanager
def open_command(words: list[str], tasks: Tasks) -> Iterator[CommandLine]:
    """Parse a command line, and restore Hydra's global state when the block ends.

    `words` are KEY=VALUE, --config-dir=FOLDER and --config-name=NAME.
    """

    def last(start: str) -> str | None:
        return next((word.removeprefix(start) for word in reversed(words) if word.startswith(start)), None)

    folder, name = last(CONFIG_DIR), last(CONFIG_NAME)
    project = Project(Path.cwd(), Path(folder).expanduser().absolute() if folder else None)
    if project.config_dir and not project.config_dir.is_dir():
        raise InputError(f"--config-dir {folder}: there is no such folder.")
    flags = [start + text for start, text in ((CONFIG_DIR, folder), (CONFIG_NAME, name)) if text]
    forget_kept_texts()
    with within(project), borrowing_hydra():
        library = Library(name or PRIMARY, last("hydra.searchpath="))
        command = CommandLine(project, library, tasks, flags, [], datetime.now())
        yield command.with_words(word for word in words if not word.startswith((CONFIG_DIR, CONFIG_NAME)))
