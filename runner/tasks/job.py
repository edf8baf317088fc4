"""What a task is given, and what it reports."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from runner.config.schema import Config

Status = Literal["finished", "failed", "interrupted"]


@dataclass(frozen=True)
class Job:
    config: Config
    folder: Path  # exists, and is absolute
    command: list[str] = field(default_factory=list)  # reproduces the job: ["run", ...], without secrets
    checkpoint_folder: Path | None = None  # from checkpoint= or resume=; a resumed sweep job's is its own folder
    sweep: str | None = None
    run_name: str | None = None
    group: str | None = None  # what differs from the sweep's other jobs, less seed and fold


@dataclass
class Result:
    """Filled in as the task goes, so that a failure still reports how far it came.

    A task that returns has finished, unless it set another status. One that raises has failed.
    """

    status: Status = "finished"
    run_id: str | None = None
    steps: int = 0
    items_per_s: float = 0.0
    metrics: dict[str, float] = field(default_factory=dict)
    error: str | None = None
    objective: float | None = None  # the monitored validation value, by which sweeps rank
    objective_name: str | None = None  # such as "valid/loss"
    maximise: bool = False  # whether a larger objective is better
