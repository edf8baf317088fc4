"""Cuts validation and test splits off the training file."""

import base64
import zlib
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE
from runner.base import spill
from runner.data.config import DataConfig
from runner.data.copies import find_originals
from runner.fields.base import Specs
from runner.fields.declared import type_of
from runner.fields.raw import Raw, pieces, translate
from runner.formats import READERS

DEFAULT_VALID_FRACTION = 0.1
# A split as one byte, since there is one for each example.
LEFT_OUT, TRAIN, VALID, TEST = np.arange(4, dtype=np.int8)
_CODES = {"train": TRAIN, "valid": VALID, "test": TEST}
# In place of a stored split, the draws that version 0.1 made. Neither keeps copies together. It made the second for a
# table's class when it began from a checkpoint. `_draw` must keep giving their rows.
FIRST_DRAWS = ("stratified", "unstratified")


class ShorterFileError(InputError):
    """The training file has fewer rows than the stored split."""


@dataclass
class Cut:
    """The splits of one training file."""

    splits: dict[str, Raw]
    packed: str | None = None  # for `Schema.split`
    added_rows: int = 0


def holds_out_the_end(config: DataConfig) -> bool:
    """Return whether the held-out rows are the file's last or latest, rather than a random draw."""
    return _is_one_text(config) or bool(config.horizon) or (config.time is not None and config.series is None)


def cut(
    raw: Raw, config: DataConfig, fractions: dict[str, float], seed: int, notes: list[str], stored: str | None = None
) -> Cut:
    """Split a training file, as `stored` says if a run has split it before.

    `fractions` has the shares of the whole for `test` and then `valid`. With folds, a fold is the valid split.
    """
    held_out = [name for name in fractions if fractions[name] or (name == "valid" and config.folds)]
    if _is_one_text(config):
        if not held_out:
            return Cut({"train": raw})
        raw, names = _stretches(raw, config, fractions)
        return Cut(_splits(raw, names))
    added = 0
    if stored is not None and stored not in FIRST_DRAWS:
        names = _unpack(stored)
        added = raw.count - len(names)
        for name in {"valid", "test"}.difference(held_out):
            names[names == _CODES[name]] = TRAIN
        names = _extend(names, raw, config, notes) if held_out else np.full(raw.count, TRAIN)
    elif not held_out:
        names = np.full(raw.count, TRAIN)
    elif "time" in raw.keys:
        names = _latest(raw, fractions, notes)
    elif "group" in raw.keys:
        names = _groups(raw, config, fractions, seed)
    else:
        classes = np.zeros(raw.count, np.int8) if stored == "unstratified" else _classes(raw, config)
        originals = None if stored else _originals(raw, config)
        if originals is None:
            names = _draw(classes, raw.source, config, fractions, seed)
        else:
            distinct = np.flatnonzero(originals == np.arange(raw.count))
            names = _draw(classes[distinct], raw.source, config, fractions, seed)[distinct.searchsorted(originals)]
            if copies := raw.count - len(distinct):
                notes.append(f"{raw.source}: {copies:,} examples repeat earlier ones, and go to the same split.")
    return Cut(_splits(raw, names), _pack(names), added)


def _is_one_text(config: DataConfig) -> bool:
    return config.format in READERS and READERS[config.format].is_one_text and config.unit == "file"


def _splits(raw: Raw, names: Array) -> dict[str, Raw]:
    return {name: raw.take(names == code) for name, code in _CODES.items() if code == TRAIN or code in names}


def _pack(names: Array) -> str:
    return base64.b64encode(zlib.compress(names.astype(np.int8).tobytes(), 3)).decode()


def _unpack(stored: str) -> Array:
    return np.frombuffer(zlib.decompress(base64.b64decode(stored)), np.int8).copy()


def _extend(names: Array, raw: Raw, config: DataConfig, notes: list[str]) -> Array:
    """Give rows that were appended to the training split, but for those that would give a held-out row away."""
    added = raw.count - len(names)
    if added < 0:
        raise ShorterFileError(f"{raw.source} has {raw.count:,} examples, and the run split {len(names):,}.")
    if not added:
        return names
    notes.append(f"{raw.source} has gained {added:,} example(s). The held-out ones are still those of the run.")
    names = np.append(names, np.full(added, TRAIN))
    units = raw.keys["group"] if "group" in raw.keys else _originals(raw, config)
    if units is not None:
        names[-added:][np.isin(units[-added:], units[names > TRAIN])] = LEFT_OUT
    return names


def _specs(raw: Raw, config: DataConfig) -> Specs:
    return {name: raw.settled.get(name, spec) for name, spec in config.fields.items() if name in raw.values}


def _classes(raw: Raw, config: DataConfig) -> Array:
    """Return each example's class, for stratifying."""
    for name, spec in _specs(raw, config).items():
        if type_of(spec).stratifies and raw.field_levels[name] == EXAMPLE.name:
            return raw.values[name] + 1
    return np.zeros(raw.count, np.int8)


def _originals(raw: Raw, config: DataConfig) -> Array | None:
    labels = {"label", *(name for name, spec in _specs(raw, config).items() if type_of(spec).is_label)}
    return find_originals(raw, [name for name in raw.values if name not in labels])


def _draw(classes: Array, source: str | None, config: DataConfig, fractions: dict[str, float], seed: int) -> Array:
    """Shuffle, group by class, and take evenly spaced examples, so that each class keeps its share."""
    count = len(classes)
    order = np.random.default_rng(seed).permutation(count)
    order = order[np.argsort(classes[order], kind="stable")]
    alone = translate(np.bincount(classes) == 1, classes)
    names = np.full(count, TRAIN)
    for name, fraction in fractions.items():
        size = round(count * fraction)
        if fraction and getattr(config, f"{name}_fraction") is not None:
            size = max(size, 1)
        free = order[names[order] == TRAIN]
        if size >= len(free):
            raise _too_few(source, count, f"data.{name}_fraction")
        if len(common := free[~alone[free]]) > size:  # the only example of a class is worth more in training
            free = common
        names[free[(2 * np.arange(size) + 1) * len(free) // max(1, 2 * size)]] = _CODES[name]
    if config.folds is not None:
        if len(free := order[names[order] == TRAIN]) < config.folds:
            raise _too_few(source, count, "data.folds")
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


def _too_few(source: str | None, count: int, key: str) -> InputError:
    return InputError(f"{source} has {count} example(s), too few to split so. Lower {key}, or add more.", key)
