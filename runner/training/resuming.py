"""What must stay the same for a resumed run to be the same run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ops.base.errors import InputError
from runner.base.console import warn
from runner.base.options import to_plain
from runner.store.checkpoint import Checkpoint
from runner.training.config import TrainerConfig

# The position in the data, the optimiser's state or the best score would mean something else if these changed.
_FIXED = ("seed", "model", "batching", "optimizer.name", "trainer.monitor", "trainer.members")
_DATA_POSITION = ("trainer.max_examples", "trainer.overfit")
_FREE = ("batching.show",)


def check_resumable(saved: Checkpoint, config: Mapping[str, Any], fingerprints: Mapping[str, str]) -> None:
    instead = "To start a new run from these weights, use checkpoint= in place of resume=."
    before = _flat({"trainer": to_plain(TrainerConfig())}) | _flat(saved.config)  # with keys that are newer than it
    now = _flat(config)
    for key, value in before.items():
        if _is_fixed(key) and now.get(key) != value:
            raise InputError(f"a resumed run can't change {key}, which was {value}. {instead}", key)
    if bool(before["trainer.average"]) != bool(now["trainer.average"]):
        raise InputError(f"a resumed run can't turn trainer.average on or off. {instead}", "trainer.average")
    _check_stages(saved, config, instead)
    for split in {"train", "valid", *saved.fingerprints} - {"test"}:
        if saved.fingerprints.get(split) != fingerprints.get(split):
            raise InputError(
                f"the data has changed since the checkpoint was saved: the {split} split is not the same. "
                f"Restore it to resume. {instead}"
            )
    warn_of_changed_data(saved, fingerprints)
    if before.get("threads") != now["threads"]:
        warn(
            f"the run had threads={before.get('threads')}. With {now['threads']}, its rounding may differ from here on."
        )


def _check_stages(saved: Checkpoint, config: Mapping[str, Any], instead: str) -> None:
    """Stages that have begun must stay, and may change only what a run without stages may."""
    begun = saved.training.progress.get("stage", 0) + 1 if saved.training else 0
    before, now = (
        [(name, _flat(stage)) for name, stage in (each.get("stages") or {"": {}}).items() if stage is not None][:begun]
        for each in (saved.config, config)
    )
    names = [name for name, _ in before]
    if names != [name for name, _ in now]:
        were = f"began with {', '.join(names)}" if any(names) else "had none"
        raise InputError(
            f"a resumed run can only add stages to those that it has begun, and it {were}. {instead}", "stages"
        )
    for (name, old), (_, new) in zip(before, now, strict=True):
        for key in old.keys() | new.keys():
            if (key == "optimizer" or _is_fixed(key)) and old.get(key) != new.get(key):
                raise InputError(
                    f"stage {name!r} has begun, so its {key} can't change. {instead}", f"stages.{name}.{key}"
                )


def _is_fixed(key: str) -> bool:
    return key not in _FREE and any(key == name or key.startswith(f"{name}.") for name in (*_FIXED, *_DATA_POSITION))


def warn_of_changed_data(saved: Checkpoint, fingerprints: Mapping[str, str]) -> None:
    for split, fingerprint in fingerprints.items():
        if saved.fingerprints.get(split, fingerprint) != fingerprint:
            warn(f"the data has changed: the {split} split is not the one that this model's run had.")


def _flat(mapping: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in mapping.items():
        if isinstance(value, Mapping):
            flat |= _flat(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = list(value) if isinstance(value, tuple) else value
    return flat
