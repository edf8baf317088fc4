"""What a task is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ops.base.ranks import ALONE, Ranks
from runner.config.schema import Config
from runner.config.task import Tasks

if TYPE_CHECKING:  # importing the formats would slow `run --help`
    from runner.formats.base import Content
    from runner.training.callback import Callback

Given = Mapping[str, "Content"]  # by split, rows in place of a file


@dataclass(frozen=True)
class Job:
    tasks: Tasks  # all of them
    config: Config
    folder: Path  # exists, and is absolute
    command: list[str] = field(default_factory=list)  # reproduces the job: ["run", ...], without secrets
    checkpoint_folder: Path | None = None  # from checkpoint= or resume=; a resumed sweep job's is its own folder
    sweep: str | None = None
    run_name: str | None = None
    group: str | None = None  # what differs from the sweep's other jobs, less seed and fold
    swept: dict[str, str] = field(default_factory=dict)  # its value of each key that its sweep varies
    given: Given = field(default_factory=dict)
    callbacks: Sequence[Callback] = ()  # beside those of trainer.callbacks
    ranks: Ranks = ALONE  # only the first has the folder
