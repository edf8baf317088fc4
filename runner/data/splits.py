"""Cuts validation and test splits off the training file."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE
from runner.base import spill
from runner.data.config import DataConfig
from runner.fields.base import Specs
from runner.fields.declared import type_of
from runner.fields.raw import Raw, pieces, translate
from runner.formats import READERS

DEFAULT_VALID_FRACTION = 0.1
# A split as one byte, since there is one for each example.
LEFT_OUT, TRAIN, VALID, TEST = np.arange(4, dtype=np.int8)
_CODES = {"train": TRAIN, "valid": VALID, "test": TEST}


def cut(raw: Raw, config: DataConfig, fractions: dict[str, float], seed: int, notes: list[str]) -> dict[str, Raw]:
    """`fractions` has the shares of the whole for `test` and then `valid`. With folds, a fold is the valid split."""
    if not any(fractions.values()) and config.folds is None:
        return {"train": raw}
    if config.format in READERS and READERS[config.format].is_one_text and config.unit == "file":
        raw, names = _stretches(raw, config, fractions)
    elif "time" in raw.keys:
        names = _latest(raw, fractions, notes)
    elif "group" in raw.keys:
        names = _groups(raw, config, fractions, seed)
    else:
        names = _draw(raw, config, fractions, seed)
    return {name: raw.take(names == code) for name, code in _CODES.items() if code == TRAIN or code in names}


def _draw(raw: Raw, config: DataConfig, fractions: dict[str, float], seed: int) -> Array:
    """Shuffle, group by class, and take evenly spaced examples, so that each class keeps its share."""
    specs: Specs = {name: raw.settled.get(name, spec) for name, spec in config.fields.items()}
    labels = [
        name for name, spec in specs.items() if type_of(spec).stratifies and raw.field_levels[name] == EXAMPLE.name
    ]
    classes = raw.values[labels[0]] + 1 if labels else np.zeros(raw.count, np.int8)
    order = np.random.default_rng(seed).permutation(raw.count)
    order = order[np.argsort(classes[order], kind="stable")]
    alone = translate(np.bincount(classes) == 1, classes)
    names = np.full(raw.count, TRAIN)
    for name, fraction in fractions.items():
        size = round(raw.count * fraction)
        if fraction and getattr(config, f"{name}_fraction") is not None:
            size = max(size, 1)
        free = order[names[order] == TRAIN]
        if size >= len(free):
            raise _too_few(raw, f"data.{name}_fraction")
        if len(common := free[~alone[free]]) > size:  # the only example of a class is worth more in training
            free = common
        names[free[(2 * np.arange(size) + 1) * len(free) // max(1, 2 * size)]] = _CODES[name]
    if config.folds is not None:
        if len(free := order[names[order] == TRAIN]) < config.folds:
            raise _too_few(raw, "data.folds")
        names[free[config.fold :: config.folds]] = VALID
    return names


def _groups(raw: Raw, config: DataConfig, fractions: dict[str, float], seed: int) -> Array:
    """Whole groups are drawn, until a split has about its share of the examples."""
    groups, sizes = _ranked(raw.keys["group"])
    order = np.random.default_rng(seed).permutation(len(sizes))
    names = np.empty(len(sizes), np.int8)
    names[order] = _from_the_end(sizes[order], fractions, raw, "data.group", "group(s)")
    if config.folds is not None:
        if len(free := order[names[order] == TRAIN]) < config.folds:
            raise InputError(f"{raw.source} has {len(free)} group(s), too few for the folds.", "data.folds")
        names[free[config.fold :: config.folds]] = VALID
    return names[groups]


def _latest(raw: Raw, fractions: dict[str, float], notes: list[str]) -> Array:
    """The latest times are held out. With groups too, the groups that start last are."""
    times = starts = raw.keys["time"]
    if "group" in raw.keys:
        order = np.argsort(times, kind="stable")
        known, first = np.unique(raw.keys["group"][order], return_index=True)
        starts = times[order[first]][known.searchsorted(raw.keys["group"])]
    moments, sizes = _ranked(starts)
    names = _from_the_end(
        sizes, fractions, raw, "data.time", "time(s)" if starts is times else "time(s) at which a group starts"
    )[moments]
    for split in ("valid", "test"):
        if (names == _CODES[split]).any():
            start = times[names == _CODES[split]].min()
            shown = (
                str(start.astype("datetime64[s]")).removesuffix("T00:00:00")
                if start.dtype.kind == "M"
                else f"{start:.15g}"
            )
            notes.append(f"{raw.source}: the {split} split starts at {shown}.")
            if late := np.count_nonzero(
                later := (times >= start) & np.isin(names, [TRAIN, VALID] if split == "test" else [TRAIN])
            ):
                names[later] = LEFT_OUT
                notes.append(
                    f"{raw.source}: {late:,} later rows of earlier groups are left out, so that neither leaks."
                )
    return names


def _ranked(values: Array) -> tuple[Array, Array]:
    """Each value's place among the distinct ones, and how often each of those occurs. `return_inverse` is costlier."""
    known, sizes = np.unique(values, return_counts=True)
    places = spill.zeros(len(values), np.int64)
    for piece in pieces(values):
        places[piece] = known.searchsorted(values[piece])
    return places, sizes


def _from_the_end(sizes: Array, fractions: dict[str, float], raw: Raw, key: str, units: str) -> Array:
    """The split of each unit that can't be divided, given how many examples it has."""
    names, stop = np.full(len(sizes), TRAIN), len(sizes)
    for name, fraction in fractions.items():
        if fraction:
            if stop < 2:
                raise InputError(f"{raw.source} has {len(sizes)} {units}, too few to split by {key}.", key)
            count = 1 + int(np.abs(np.cumsum(sizes[:stop][:0:-1]) - raw.count * fraction).argmin())
            names[stop - count : stop], stop = _CODES[name], stop - count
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
    names = np.array([TRAIN, VALID, TRAIN, TEST])[wanted]
    return replace(raw, count=len(names), offsets=offsets, lines=_first_lines(raw, offsets), positions=None), names


def _first_lines(raw: Raw, offsets: dict[str, Array]) -> Array | None:
    """Where each stretch starts, if a field has kept the line ends."""
    for name, entries in raw.entries.items():
        if "\n" in entries:
            starts = offsets[raw.field_levels[name]][:-1]
            runs = (raw.values[name][start:stop] for start, stop in pairwise(starts))
            end = entries.index("\n")
            return np.cumsum([1, *(sum(np.count_nonzero(run[piece] == end) for piece in pieces(run)) for run in runs)])
    return None


def _too_few(raw: Raw, key: str) -> InputError:
    return InputError(f"{raw.source} has {raw.count} example(s), too few to split so. Lower {key}, or add more.", key)
