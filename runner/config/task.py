"""The contract that a file in runner/tasks fulfils, with one `TASK = Task(...)`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class NoOptions:
    pass


@dataclass(frozen=True)
class Task:
    run: Callable[..., None]  # given the job, and a result to fill in; it raises or returns
    # The keys of `Config` that it reads, whole sections or dotted, beside `schema.COMMON`. Typing another is refused.
    reads: tuple[str, ...] = ()
    # A dataclass of its own top-level keys. The job's are in `config.options`.
    options: type = NoOptions

    @property
    def trains(self) -> bool:
        """Return whether the task makes its folder a training run, which can be resumed."""
        return "resume" in self.reads


Tasks = Mapping[str, Task]  # by name
