"""Every key of a run's config. Each section is declared by the part that reads it."""

from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal

from ops.base.errors import InputError, suggest
from ops.network.optimizer import OptimizerConfig
from runner.base.cores import default_threads
from runner.base.options import field_types, parse, to_plain
from runner.base.secrets import scrub
from runner.batching import BatchingConfig
from runner.data.config import DataConfig
from runner.isolation.config import IsolateConfig, ProfileConfig
from runner.picture.config import DrawConfig
from runner.tasks import TASKS
from runner.tracking.config import TrackingConfig, UiConfig
from runner.training.config import ScheduleConfig, TrainerConfig

MAX_THREADS = 256


@dataclass(frozen=True)
class Config:
    task: str = "train"
    name: str = "treadle"  # the experiment's
    seed: int = 0
    threads: int = field(default_factory=default_threads)
    plugins: list[str] = field(default_factory=list)

    model: dict[str, Any] = field(default_factory=dict)  # checked by the graph builder, which knows the ops
    data: DataConfig = field(default_factory=DataConfig)
    data_root: str | None = None
    batching: BatchingConfig = field(default_factory=BatchingConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    schedule: ScheduleConfig = field(default_factory=ScheduleConfig)
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    tracking: TrackingConfig = field(default_factory=TrackingConfig)

    checkpoint: str | None = None
    resume: str | None = None
    input: str | None = None
    output: str | None = None
    split: Literal["train", "valid", "test"] | None = None
    prompt: str | None = None
    prompt_file: str | None = None
    length: int = 500
    temperature: float = 0.8
    top_k: int | None = None
    node: str | None = None
    isolation: dict[str, Any] | None = None
    isolation_file: str | None = None
    isolate: IsolateConfig = field(default_factory=IsolateConfig)
    graph: DrawConfig = field(default_factory=DrawConfig)
    profile: ProfileConfig = field(default_factory=ProfileConfig)
    ui: UiConfig = field(default_factory=UiConfig)

    def __post_init__(self) -> None:
        if self.task not in TASKS:
            raise InputError(f"there is no task {self.task!r}.{suggest(self.task, TASKS)}", "task")
        for name, minimum in {"seed": 0, "threads": 1, "length": 1, "temperature": 0, "top_k": 1}.items():
            if (value := getattr(self, name)) is not None and value < minimum:
                raise InputError(f"{name} must be at least {minimum}, not {value}.", name)
        if self.threads > MAX_THREADS:
            raise InputError(f"threads must be at most {MAX_THREADS}, not {self.threads}.", "threads")
        for one, other in (("checkpoint", "resume"), ("prompt", "prompt_file")):
            if getattr(self, one) is not None and getattr(self, other) is not None:
                raise InputError(f"give {one}= or {other}=, not both.", other)
        if self.resume is not None and self.task != "train":
            raise InputError(f"resume= continues training. For task={self.task}, use checkpoint=.", "resume")

    def to_mapping(self) -> dict[str, Any]:
        """Plain data with every default and no secrets, fit to be stored."""
        return scrub(to_plain(self))

    def stored(self) -> dict[str, Any]:
        """It leaves out how this process began, so that resuming changes nothing."""
        return self.to_mapping() | {"checkpoint": None, "resume": None}


def parse_config(raw: dict[str, Any]) -> Config:
    sections = {
        name: [key.name for key in fields(kind)] for name, kind in field_types(Config).items() if is_dataclass(kind)
    }
    for name in raw:
        homes = [f"{section}.{name}" for section, keys in sections.items() if name in keys]
        if name not in field_types(Config) and homes:
            raise InputError(f"unknown key {name!r}. Did you mean {' or '.join(map(repr, homes))}?", name)
    return parse(Config, raw)
