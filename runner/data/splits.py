"""Cuts validation and test splits off the training file."""

from dataclasses import replace

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE
from runner.data.config import DataConfig
from runner.fields.raw import Raw

DEFAULT_VALID_FRACTION = 0.1


def cut(raw: Raw, config: DataConfig, fractions: dict[str, float], seed: int) -> dict[str, Raw]:
    """`fractions` has the shares of the whole for `test` and then `valid`. With folds, a fold is the valid split."""
    if not any(fractions.values()) and config.folds is None:
        return {"train": raw}
    if config.format == "text" and config.unit == "file":
        raw, names = _stretches(raw, config, fractions)
    else:
        names = _draw(raw, config, fractions, seed)
    held = {name: raw.take(names == name) for name in ("valid", "test") if name in names}
    return {"train": raw.take(names == "train", consume=True), **held}


def _draw(raw: Raw, config: DataConfig, fractions: dict[str, float], seed: int) -> Array:
    """Shuffle, group by class, and take evenly spaced examples, so that each class keeps its share."""
    labels = [name for name, spec in config.fields.items() if spec.type in ("class", "root_label")]
    classes = raw.values[labels[0]].astype(np.int64) + 1 if labels else np.zeros(raw.count, np.int64)
    order = np.random.default_rng(seed).permutation(raw.count)
    order = order[np.argsort(classes[order], kind="stable")]
    alone = np.bincount(classes)[classes] == 1
    names = np.full(raw.count, "train")
    for name, fraction in fractions.items():
        size = round(raw.count * fraction)
        if fraction and getattr(config, f"{name}_fraction") is not None:
            size = max(size, 1)
        free = order[names[order] == "train"]
        if size >= len(free):
            raise _too_few(raw, f"data.{name}_fraction")
        if len(common := free[~alone[free]]) > size:  # the only example of a class is worth more in training
            free = common
        names[free[(2 * np.arange(size) + 1) * len(free) // max(1, 2 * size)]] = name
    if config.folds is not None:
        if len(free := order[names[order] == "train"]) < config.folds:
            raise _too_few(raw, "data.folds")
        names[free[config.fold :: config.folds]] = "valid"
    return names


def _stretches(raw: Raw, config: DataConfig, fractions: dict[str, float]) -> tuple[Raw, Array]:
    """One long text as consecutive stretches: training, validation (or the fold), and test last."""
    end = 1 - fractions.get("test", 0)
    start, stop = end - fractions.get("valid", 0), end
    if config.folds is not None:
        start, stop = end * config.fold / config.folds, end * (config.fold + 1) / config.folds
    bounds = np.array([0, start, stop, end, 1])
    wanted = np.diff(bounds) > 1e-12
    bounds = np.append(bounds[:-1][wanted], 1)
    offsets = dict(raw.offsets)
    for name, level in raw.levels.items():
        if level.parent == EXAMPLE:
            offsets[name] = (bounds * offsets[name][-1] + 1e-6).astype(np.int64)
            if np.diff(offsets[name]).min() < 2:
                raise InputError(
                    f"{raw.source}: the text is too short to split. Give more text, or set data.valid_fraction=0."
                )
    names = np.array(["train", "valid", "train", "test"])[wanted]
    return replace(raw, count=len(names), offsets=offsets, lines=None), names


def _too_few(raw: Raw, key: str) -> InputError:
    return InputError(f"{raw.source} has {raw.count} example(s), too few to split so. Lower {key}, or add more.", key)
