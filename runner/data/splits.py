"""Cuts validation and test splits off the training file."""

import base64
import zlib
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.base import spill
from runner.data.config import DataConfig
from runner.data.copies import find_originals
from runner.fields.base import Fields
from runner.fields.reading import Parsed
from runner.fields.values import Values, id_type, pieces, translate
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

    splits: dict[str, Parsed]
    packed: str | None = None  # for `Schema.split`
    added_rows: int = 0


def holds_out_the_end(config: DataConfig) -> bool:
    """Return whether the held-out rows are the file's last or latest, rather than a random draw."""
    return _is_one_text(config) or (config.time is not None and config.series is None)


def cut(
    parsed: Parsed,
    fields: Fields,
    config: DataConfig,
    fractions: dict[str, float],
    seed: int,
    notes: list[str],
    stored: str | None = None,
) -> Cut:
    """Split a training file, as `stored` says if a run has split it before.

    `fractions` has the shares of the whole for `test` and then `valid`. With folds, a fold is the valid split.
    """
    held_out = [name for name in fractions if fractions[name] or (name == "valid" and config.folds)]
    if _is_one_text(config):
        if not held_out:
            return Cut({"train": parsed})
        parsed, names = _stretches(parsed, config, fractions)
        return Cut(_splits(parsed, names))
    added = 0
    if stored is not None and stored not in FIRST_DRAWS:
        names = _unpack(stored)
        added = parsed.count - len(names)
        for name in {"valid", "test"}.difference(held_out):
            names[names == _CODES[name]] = TRAIN
        names = _extend(names, parsed, fields, notes) if held_out else np.full(parsed.count, TRAIN)
    elif not held_out:
        names = np.full(parsed.count, TRAIN)
    elif "time" in parsed.keys:
        names = _latest(parsed, fractions, notes)
    elif "group" in parsed.keys:
        names = _groups(parsed, config, fractions, seed)
        if not stored:
            _leave_out_copies(names, parsed, fields, notes)
    else:
        classes = np.zeros(parsed.count, np.int8) if stored == "unstratified" else _classes(parsed, fields)
        originals = None if stored else _originals(parsed, fields)
        if originals is None:
            names = _draw(classes, parsed.source, config, fractions, seed)
        else:
            distinct = np.flatnonzero(originals == np.arange(parsed.count))
            names = _draw(classes[distinct], parsed.source, config, fractions, seed)[distinct.searchsorted(originals)]
            if copies := parsed.count - len(distinct):
                notes.append(f"{parsed.source}: {copies:,} examples repeat earlier ones, and go to the same split.")
    return Cut(_splits(parsed, names), _pack(names), added)


def _is_one_text(config: DataConfig) -> bool:
    return config.format in READERS and READERS[config.format].is_one_text and config.unit == "file"


def _splits(parsed: Parsed, names: Array) -> dict[str, Parsed]:
    return {name: parsed.take(names == code) for name, code in _CODES.items() if code == TRAIN or code in names}


def _pack(names: Array) -> str:
    return base64.b64encode(zlib.compress(names.astype(np.int8).tobytes(), 3)).decode()


def _unpack(stored: str) -> Array:
    return np.frombuffer(zlib.decompress(base64.b64decode(stored)), np.int8).copy()


def _extend(names: Array, parsed: Parsed, fields: Fields, notes: list[str]) -> Array:
    """Give rows that were appended to the training split, but for those that would give a held-out row away."""
    added = parsed.count - len(names)
    if added < 0:
        raise ShorterFileError(f"{parsed.source} has {parsed.count:,} examples, and the run split {len(names):,}.")
    if not added:
        return names
    notes.append(f"{parsed.source} has gained {added:,} example(s). The held-out ones are still those of the run.")
    names = np.append(names, np.full(added, TRAIN))
    units = parsed.keys["group"].array if "group" in parsed.keys else _originals(parsed, fields)
    if units is not None:
        names[-added:][np.isin(units[-added:], units[names > TRAIN])] = LEFT_OUT
    return names


def _classes(parsed: Parsed, fields: Fields) -> Array:
    """Return each example's class, for stratifying. Classes are numbered from 1 as they first appear."""
    for name, column in parsed.columns.items():
        if fields[name].stratifies and not column.offsets:
            ids = column.array.astype(id_type(len(column.entries or ()) + 1)) + 1
            firsts = np.full(ids.max(initial=0) + 1, parsed.count)
            for piece in pieces(ids):
                np.minimum.at(firsts, ids[piece], np.arange(len(ids[piece])) + piece.start)
            firsts[0] = -1  # no label
            return translate(np.argsort(np.argsort(firsts)).astype(ids.dtype), ids)
    return np.zeros(parsed.count, np.int8)


def _originals(parsed: Parsed, fields: Fields) -> Array | None:
    return find_originals(
        [each for name, each in parsed.columns.items() if name != "label" and not fields[name].is_label]
    )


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


def _groups(parsed: Parsed, config: DataConfig, fractions: dict[str, float], seed: int) -> Array:
    """Whole groups are drawn, until a split has about its share of the examples."""
    groups, sizes = _ranked(parsed.keys["group"].array)
    order = np.random.default_rng(seed).permutation(len(sizes))
    names = np.empty(len(sizes), np.int8)
    names[order] = _from_the_end(sizes[order], fractions, parsed, "data.group", "group(s)")
    if config.folds is not None:
        if len(free := order[names[order] == TRAIN]) < config.folds:
            raise InputError(f"{parsed.source} has {len(free)} group(s), too few for the folds.", "data.folds")
        names[free[config.fold :: config.folds]] = VALID
    return names[groups]


def _leave_out_copies(names: Array, parsed: Parsed, fields: Fields, notes: list[str]) -> None:
    """Where copies are in groups of different splits, keep those of the split that is scored last."""
    originals = _originals(parsed, fields)
    if originals is None:
        return
    latest = np.zeros(parsed.count, np.int8)
    np.maximum.at(latest, originals, names)
    copies = names < latest[originals]
    if not (names[~copies] == TRAIN).any():
        raise InputError(f"{parsed.source}: every training example is a copy of one in a held-out group.", "data.group")
    if count := np.count_nonzero(copies):
        names[copies] = LEFT_OUT
        notes.append(f"{parsed.source}: {count:,} examples are left out, as they are copies of held-out ones.")


def _latest(parsed: Parsed, fractions: dict[str, float], notes: list[str]) -> Array:
    """The latest times are held out. With groups too, the groups that start last are."""
    times = starts = parsed.keys["time"].array
    if "group" in parsed.keys:
        order = np.argsort(times, kind="stable")
        known, first = np.unique(parsed.keys["group"].array[order], return_index=True)
        starts = times[order[first]][known.searchsorted(parsed.keys["group"].array)]
    moments, sizes = _ranked(starts)
    names = _from_the_end(
        sizes, fractions, parsed, "data.time", "time(s)" if starts is times else "time(s) at which a group starts"
    )[moments]
    for split in ("valid", "test"):
        if (names == _CODES[split]).any():
            start = times[names == _CODES[split]].min()
            shown = (
                str(start.astype("datetime64[s]")).removesuffix("T00:00:00")
                if start.dtype.kind == "M"
                else f"{start:.15g}"
            )
            notes.append(f"{parsed.source}: the {split} split starts at {shown}.")
            if late := np.count_nonzero(
                later := (times >= start) & np.isin(names, [TRAIN, VALID] if split == "test" else [TRAIN])
            ):
                names[later] = LEFT_OUT
                notes.append(
                    f"{parsed.source}: {late:,} later rows of earlier groups are left out, so that neither leaks."
                )
    return names


def _ranked(values: Array) -> tuple[Array, Array]:
    """Each value's place among the distinct ones, and how often each of those occurs. `return_inverse` is costlier."""
    known, sizes = np.unique(values, return_counts=True)
    places = spill.zeros(len(values), np.int64)
    for piece in pieces(values):
        places[piece] = known.searchsorted(values[piece])
    return places, sizes


def _from_the_end(sizes: Array, fractions: dict[str, float], parsed: Parsed, key: str, units: str) -> Array:
    """The split of each unit that can't be divided, given how many examples it has."""
    names, stop = np.full(len(sizes), TRAIN), len(sizes)
    for name, fraction in fractions.items():
        if fraction:
            if stop < 2:
                raise InputError(f"{parsed.source} has {len(sizes)} {units}, too few to split by {key}.", key)
            count = 1 + int(np.abs(np.cumsum(sizes[:stop][:0:-1]) - parsed.count * fraction).argmin())
            names[stop - count : stop], stop = _CODES[name], stop - count
    return names


def _stretches(parsed: Parsed, config: DataConfig, fractions: dict[str, float]) -> tuple[Parsed, Array]:
    """One long text as consecutive stretches: training, validation (or the fold), and test last."""
    end = 1 - fractions.get("test", 0)
    start, stop = end - fractions.get("valid", 0), end
    if config.folds is not None:
        start, stop = end * config.fold / config.folds, end * (config.fold + 1) / config.folds
    bounds = np.array([0, start, stop, end, 1])
    is_filled = np.diff(bounds) > 1e-12
    bounds = np.append(bounds[:-1][is_filled], 1)

    def stretched(offsets: tuple[Array, ...]) -> tuple[Array, ...]:
        starts = (bounds * offsets[0][-1] + 1e-6).astype(np.int64)
        if np.diff(starts).min() < 2:
            raise InputError(
                f"{parsed.source}: the text is too short to split. Give more text, or set data.valid_fraction=0."
            )
        return starts, *offsets[1:]

    if not all(column.offsets for column in parsed.columns.values()):
        raise InputError(f"{parsed.source} is one example, which can't be split. Set data.unit=line.", "data.unit")
    names = np.array([TRAIN, VALID, TRAIN, TEST])[is_filled]
    columns = {name: column.regrouped(stretched) for name, column in parsed.columns.items()}
    for column in columns.values():  # where each stretch starts, if a field has kept the line ends
        if column.entries and "\n" in column.entries:
            runs = (
                Values(column.array[start:stop], entries=column.entries)
                for start, stop in pairwise(column.offsets[0][:-1])
            )
            lines = np.cumsum([1, *(run.counts()[column.entries.index("\n")] for run in runs)])
            return replace(parsed, columns=columns, lines=lines), names
    return replace(parsed, columns=columns, lines=np.arange(len(names)) + 1, has_lines=False), names


def _too_few(source: str | None, count: int, key: str) -> InputError:
    return InputError(f"{source} has {count} example(s), too few to split so. Lower {key}, or add more.", key)
