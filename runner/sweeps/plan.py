"""Which jobs a sweep has, and the record that lets it be run again."""

import contextlib
import hashlib
import itertools
import json
import math
import uuid
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from ops.base.errors import InputError, RunError
from runner.base.console import note
from runner.base.secrets import scrub
from runner.config.arguments import Argument, parse_arguments
from runner.config.compose import Request
from runner.config.hydra_settings import PARAMS, HydraSettings
from runner.store import results

RECORD = "sweep.json"
LAST = Path("multirun", "last.json")
MAX_JOBS = 10_000
REPEATS = ("seed", "data.fold")  # jobs that differ only in these are repeats of one configuration


@dataclass
class Record:
    name: str
    words: list[str] = field(default_factory=list)
    folders: dict[str, str] = field(default_factory=dict)  # by the fingerprint of the job's config
    run_id: str | None = None  # of the summary in MLflow
    ranking: list[dict[str, Any]] = field(default_factory=list)
    failures: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def load(cls, folder: Path, experiment: str = "sweep") -> "Record":
        if not (folder / RECORD).exists():
            return cls(f"{experiment}-{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}")
        try:
            return cls(**results.read_json(folder / RECORD))  # type: ignore[arg-type]
        except TypeError:
            raise InputError(
                f"{folder / RECORD} is damaged, or from a newer Treadle. Choose another hydra.sweep.dir."
            ) from None

    def save(self, folder: Path) -> None:
        results.write_json(folder / RECORD, asdict(self))


def mark_last(folder: Path) -> None:
    with contextlib.suppress(RunError):
        results.write_json(LAST, {"folder": str(folder)})


def find_sweep(arguments: list[Argument], multirun: bool) -> Path | None:
    """The folder of the sweep that `resume=` names, if it names one."""
    reference = next((argument.value() for argument in arguments if argument.key == "resume"), None)
    if multirun and reference == "last":
        reference = (results.read_json(LAST) or {}).get("folder")
        if not reference or not Path(reference, RECORD).is_file():
            raise InputError("with -m, `last` means the sweep started last here, and it is missing. Give its folder.")
        note(f"`last` is the sweep in {reference}.")
    return Path(reference).absolute() if reference and Path(reference, RECORD).is_file() else None


def sweep_parameters(settings: HydraSettings, arguments: list[Argument]) -> list[Argument]:
    """`hydra.sweeper.params`, from the experiment and the command line, as if they had been typed."""
    words = []
    for file in settings.experiments:
        for key, values in file.sweep.items():
            listed = values if isinstance(values, list) else [values]
            words.append(f"{key}={','.join(v if isinstance(v, str) else json.dumps(v) for v in listed)}")
    words += [f"{a.key.removeprefix(PARAMS)}={a.text}" for a in arguments if a.key.startswith(PARAMS)]
    return parse_arguments(words)


def grid(axes: list[Argument]) -> list[list[Argument]]:
    """Every combination of the values."""
    columns = [_values(axis) for axis in axes]
    if not 0 < math.prod(map(len, columns)) <= MAX_JOBS:
        raise InputError(f"a sweep has from 1 to {MAX_JOBS:,} jobs. Change its values, or search with Optuna.")
    return [list(combination) for combination in itertools.product(*columns)]


def _values(axis: Argument) -> list[Argument]:
    sweep = axis.sweep()
    assert sweep is not None
    if not sweep.is_discrete_sweep() or sweep.value_type.name.startswith("GLOB"):  # type: ignore[union-attr]
        raise InputError(f"{axis.origin}: a grid needs a list of values. For an interval, add hydra/sweeper=optuna.")
    return [point(axis.key, text) for text in itertools.islice(sweep.sweep_string_iterator(), MAX_JOBS + 1)]


def point(key: str, text: str) -> Argument:
    """One value of an axis, from Hydra's spelling of it."""
    start = f"{'+' if key == 'experiment' else ''}{key}="
    argument = Argument.parse(start + text)
    return Argument.parse(start + (argument.value() or "null")) if argument.is_text else argument


def label(differences: list[Argument], repeats: bool = True) -> str:
    shown = (argument for argument in differences if repeats or argument.key not in REPEATS)
    return scrub(" ".join(f"{argument.key.removeprefix('model.nodes.')}={argument.text}" for argument in shown))


def fingerprint(request: Request, differences: list[Argument]) -> str:
    """The same for two jobs if they compute the same thing, wherever they log it and on however many threads."""
    ignored = {"threads", "tracking", "data_root", "plugins"} - {d.key.partition(".")[0] for d in differences}
    values = {key: value for key, value in request.draft.values.items() if key not in ignored}
    text = json.dumps([scrub(values), str(request.checkpoint_folder)], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
