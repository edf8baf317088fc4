"""The record that lets a sweep be run again, and how it knows its jobs."""

import contextlib
import hashlib
import json
import uuid
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from ops.base.errors import InputError, RunError
from runner.base.console import note
from runner.base.secrets import scrub
from runner.config.arguments import Argument
from runner.config.composed import ComposedConfig
from runner.config.interpolation import mention
from runner.config.raw import RawConfig
from runner.store import results
from runner.store.results import Result

RECORD = "sweep.json"
LAST = Path("multirun", "last.json")
RESUME = ("resume=", "+resume=", "++resume=")


@dataclass
class Record:
    name: str
    words: list[str] = field(default_factory=list)
    folders: dict[str, str] = field(default_factory=dict)  # by the fingerprint of the job's config
    run_id: str | None = None  # of the summary in MLflow
    ranking: list[dict[str, Any]] = field(default_factory=list)
    failures: list[dict[str, Any]] = field(default_factory=list)
    trials: list[dict[str, Any]] = field(default_factory=list)  # of a search: the values that each tried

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


@dataclass
class SweepJob:
    """One job of a sweep."""

    differences: list[Argument]
    number: int
    folder: Path

    def result(self) -> Result | None:
        return results.read_result(self.folder)

    def is_done(self, pruning: bool) -> bool:
        """Whether the job needs no more running. Without `pruning`, one that was pruned has yet to finish."""
        result = self.result()
        return result is not None and (result.status == "finished" or (pruning and result.status == "pruned"))

    def fail(self, reason: str) -> None:
        results.write_result(self.folder, replace(self.result() or Result(), status="failed", error=reason))


def mark_last(folder: Path) -> None:
    with contextlib.suppress(RunError):
        results.write_json(LAST, {"folder": str(folder)})


def find_sweep(words: list[str], multirun: bool) -> Path | None:
    """Return the folder of the sweep that `resume=` names, if it names one."""
    typed = [replace(Argument.parse(word), kind=str) for word in words if word.startswith(RESUME)]
    reference = typed[-1].value() if typed else None
    if multirun and reference == "last":
        reference = (results.read_json(LAST) or {}).get("folder")
        if not reference or not Path(reference, RECORD).is_file():
            raise InputError("with -m, `last` means the sweep started last here, and it is missing. Give its folder.")
        note(f"`last` is the sweep in {reference}.")
    return Path(reference).absolute() if reference and Path(reference, RECORD).is_file() else None


def words_to_resume(folder: Path, words: list[str]) -> list[str]:
    return Record.load(folder).words + [word for word in words if not word.startswith(RESUME)]


def fingerprint(composed: ComposedConfig, resolved: RawConfig, differences: list[Argument]) -> str:
    """Hash what a job computes, leaving out where it logs and how many threads it has."""
    raw = composed.raw if mention(composed.raw, "hydra", "now") else resolved  # those differ in each attempt
    ignored = {"threads", "tracking", "data_root", "plugins"} - {d.key.partition(".")[0] for d in differences}
    values = {key: value for key, value in raw.values.items() if key not in ignored}
    return digest(values, composed.checkpoint_folder)


def digest(values: dict[str, Any], checkpoint_folder: Path | None = None) -> str:
    text = json.dumps([scrub(values), str(checkpoint_folder)], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
