"""What ranks settle before they train. Those that would not make the same updates are refused."""

from __future__ import annotations

import hashlib
import os
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ops.base.errors import InputError
from ops.base.ranks import Ranks
from runner.base.process.cores import default_threads
from runner.config.raw import RawConfig, leaves
from runner.config.schema import Config
from runner.config.stored import STORED
from runner.inference.search.config import SEARCH_KEYS
from runner.tracking.provenance import source_fingerprint

if TYPE_CHECKING:
    from runner.training.loop import Trainer

# Paths may differ from machine to machine, so data, plug-ins and checkpoints are compared by what they hold.
SETTINGS = ("seed", "threads", "precision", "batching", "optimizer", "schedule", "trainer", *SEARCH_KEYS)
PACKAGES = ("numpy", "numba", "llvmlite")


def divide_cores(raw: RawConfig, ranks: Ranks) -> None:
    """Unless the user chose `threads`, ranks on the same cores divide them, and all take the least that any has."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    sharing = ranks.gather(place := [platform.node(), cores]).count(place)
    threads = min(ranks.gather(default_threads(1 if "SLURM_CPUS_PER_TASK" in os.environ else sharing)))
    if raw.get("threads") is None:
        raw.values["threads"] = threads
    elif str(raw.origin("threads")).startswith(STORED):  # it may have had a machine to itself
        raw.values["threads"] = min(raw.get("threads"), threads)


def require_same_program(ranks: Ranks, config: Config) -> None:
    from importlib import metadata

    from ops.runtime.cpu import LANES

    facts: dict[str, Any] = {"Treadle's code": source_fingerprint(), "the floats in a processor's vector": LANES}
    facts |= {f"the version of {package}": metadata.version(package) for package in PACKAGES}
    files = [Path(plugin).expanduser() for plugin in config.plugins]
    facts["the plug-ins' code"] = [_digest(file.read_bytes()) for file in files if file.is_file()]
    settings = config.to_mapping()
    _require_same(ranks, facts | dict(leaves({key: settings[key] for key in SETTINGS})))


def require_same_start(ranks: Ranks, trainer: Trainer) -> None:
    if ranks.count == 1:
        return
    facts: dict[str, Any] = {f"the {split} data": mark for split, mark in trainer.saver.fingerprints.items()}
    facts["word dropout"] = {
        name: _digest(probabilities.tobytes())
        for name, (_, probabilities) in trainer.stage.examples.word_dropout.items()
    }
    facts |= dict(leaves((trainer.model.config or {})["model"], "model"))
    facts["the stages"] = [repr((each.name, each.trainer, each.optimizer, each.schedule)) for each in trainer.stages]
    facts |= {"the step to start from": trainer.progress.step, "the first weights": trainer.model.parameters.checksum()}
    _require_same(ranks, facts)


def _require_same(ranks: Ranks, facts: Mapping[str, Any]) -> None:
    first, *others = ranks.gather(facts)
    for rank, other in enumerate(others, 1):
        for name in first | other:
            if first.get(name) != other.get(name):
                raise InputError(
                    f"the ranks differ in {name}: rank 0 has {first.get(name)}, and rank {rank} has {other.get(name)}. "
                    "Give every rank the same command, files and installation."
                )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
