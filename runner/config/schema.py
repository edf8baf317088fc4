"""The keys that tasks share. Each section is declared by the part that reads it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from ops.base.errors import InputError, suggest
from ops.plan.compute import PrecisionSetting
from runner.base.options import defaults, field_types, parse, to_plain
from runner.base.process.cores import default_threads
from runner.base.secrets import scrub
from runner.batching import BatchingConfig
from runner.config.task import NoOptions, Tasks
from runner.data.config import DataConfig
from runner.graph.optimizers import OptimizerSection, named_optimizer
from runner.inference.search.config import SearchConfig
from runner.tracking.config import TrackingConfig
from runner.training.config import ScheduleConfig, TrainerConfig

MAX_THREADS = 256
GROUPS = ("model", "data", "batching", "optimizer", "schedule", "isolation")  # those that Treadle ships files for
# Where and how a job runs. Scripts give these to every task alike.
COMMON = ("task", "name", "seed", "threads", "plugins", "data_root", "tracking")


@dataclass(frozen=True)
class Config(SearchConfig):
    task: str = "train"  # what to do; `run --help` lists the tasks
    name: str = "treadle"  # the experiment's name, in MLflow too
    seed: int = 0  # seeds the first weights, the order of the data and all noise
    threads: int = field(default_factory=default_threads)  # by default the usable cores, up to 8
    # the number type of multiplies; `auto` trains in bfloat16 where the CPU gains from it
    precision: PrecisionSetting = "float32"
    plugins: list[str] = field(default_factory=list)  # Python files that add ops, readers, fields, metrics or callbacks

    model: dict[str, Any] = field(default_factory=dict)  # the graph, which the builder checks since it knows the ops
    data: DataConfig = field(default_factory=DataConfig)
    data_root: str | None = None  # the folder of the named data sets
    batching: BatchingConfig = field(default_factory=BatchingConfig)
    optimizer: OptimizerSection = field(default_factory=named_optimizer)
    schedule: ScheduleConfig = field(default_factory=ScheduleConfig)
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    stages: dict[str, dict[str, Any] | None] | None = None  # by name, the overrides of each stage of training
    tracking: TrackingConfig = field(default_factory=TrackingConfig)

    checkpoint: str | None = None  # a trained model to use or start from: a run's folder, an MLflow run id, or `last`
    resume: str | None = None  # a run to continue, or with -m a sweep
    rerun: str | None = None  # a run to repeat from its first step, with its whole config
    input: str | None = None  # the file to predict on or to score
    output: str | None = None  # where the task writes
    prompt: str | None = None  # one text to predict on or to continue
    node: str | None = None  # the path of the node to isolate, trace, export or predict with

    options: Any = NoOptions()  # the task's own keys, which users write at the top level too

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, minimum in {"seed": 0, "threads": 1}.items():
            if (value := getattr(self, name)) < minimum:
                raise InputError(f"{name} must be at least {minimum}, not {value}.", name)
        if self.threads > MAX_THREADS:
            raise InputError(f"threads must be at most {MAX_THREADS}, not {self.threads}.", "threads")
        if self.checkpoint is not None and self.resume is not None:
            raise InputError("give checkpoint= or resume=, not both.", "resume")
        if self.rerun is not None and self.resume is not None:
            raise InputError("give rerun= or resume=, not both.", "resume")
        if self.resume is not None and self.task != "train":
            raise InputError(f"resume= continues training. For task={self.task}, use checkpoint=.", "resume")

    def to_mapping(self) -> dict[str, Any]:
        """Return the config as plain data, with every default and no secrets."""
        values = to_plain(self)
        options = values.pop("options")
        return scrub(values | options)

    def stored(self) -> dict[str, Any]:
        """Return the config to store. It leaves out how this process began, so that resuming changes nothing."""
        return self.to_mapping() | {"checkpoint": None, "resume": None, "rerun": None}


SHARED = field_types(Config).keys() - {"options"}


def shared_defaults() -> dict[str, Any]:
    return {key: value for key, value in defaults(Config).items() if key in SHARED}


def parse_config(raw: dict[str, Any], tasks: Tasks, interpolated: Collection[str] = ()) -> Config:
    """Check a config and convert it to a `Config`.

    Other tasks' keys are allowed and left out, and so are the user's own if they are in `interpolated`.
    """
    config = parse(Config, {key: value for key, value in raw.items() if key in SHARED})
    if config.task not in tasks:
        raise InputError(f"there is no task {config.task!r}.{suggest(config.task, tasks)}", "task")
    own = tasks[config.task].options
    if others := raw.keys() - SHARED - field_types(own).keys() - set(interpolated):
        known = every_option({key: raw[key] for key in others}, tasks)
        for name in (name for name in raw if name in others and name not in known):
            raise _unknown_key(name, dict.fromkeys([*SHARED, *interpolated]) | shared_defaults() | known)
    return replace(config, options=_options(own, raw))


def every_option(raw: dict[str, Any], tasks: Tasks) -> dict[str, Any]:
    """Return the options of all tasks, with their defaults. This imports every task."""
    return {key: value for task in tasks.values() for key, value in to_plain(_options(task.options, raw)).items()}


def _options(kind: type, raw: dict[str, Any]) -> Any:
    return parse(kind, {key: value for key, value in raw.items() if key in field_types(kind)})


def _unknown_key(name: str, known: dict[str, Any]) -> InputError:
    homes = [f"{section}.{name}" for section, keys in known.items() if isinstance(keys, dict) and name in keys]
    hint = f" Did you mean {' or '.join(map(repr, homes))}?" if homes else suggest(name, known)
    if not hint.endswith("?"):
        hint = f" A key of your own must be read somewhere, as ${{{name}}}.{hint}"
    return InputError(f"unknown key {name!r}.{hint}", name)
