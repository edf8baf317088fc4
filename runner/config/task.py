"""The contract of a task: a file in runner/tasks, named as the task is, with one `TASK = Task(...)`.

The file's docstring is its help: a summary, then a line for each key. `runner.jobs.models` loads a job's checkpoint,
model and data. `runner/tasks/profile.py` is a task with a model and with options of its own.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class NoOptions:
    pass


@dataclass(frozen=True)
class Task:
    """What `task=NAME` does: the function to run, and the config keys that it accepts."""

    run: Callable[..., None]  # takes the `Job` and a `Result` to fill in, and raises `InputError` for bad input
    # The sections or dotted keys of `Config` that the task reads, beside `schema.COMMON`.
    # Any other key on the command line is an error.
    reads: tuple[str, ...] = ()
    # A dataclass that declares the task's own top-level keys. Their values are in `job.config.options`.
    options: type = NoOptions

    @property
    def trains(self) -> bool:
        """Return whether the task makes its folder a training run, which can be resumed."""
        return "resume" in self.reads


Tasks = Mapping[str, Task]  # by name
