"""What must stay the same for a resumed run to be the same run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ops.base.errors import InputError
from runner.base.console import warn
from runner.store.checkpoint import Checkpoint

# The position in the data, the optimiser's state or the best score would mean something else if these changed.
_FIXED = ("seed", "model", "batching", "optimizer.name", "trainer.monitor")
_FREE = ("batching.show",)


def check_resumable(saved: Checkpoint, config: Mapping[str, Any], fingerprints: Mapping[str, str]) -> None:
    instead = "To start a new run from these weights, use checkpoint= in place of resume=."
    before, now = _flat(saved.config), _flat(config)
    for key, value in before.items():
        fixed = key not in _FREE and any(key == name or key.startswith(f"{name}.") for name in _FIXED)
        if fixed and now.get(key) != value:
            raise InputError(f"a resumed run can't change {key}, which was {value}. {instead}", key)
    for split in ("train", "valid"):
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
