"""Learns the schema from the training split, and applies it to any split."""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import UNLABELLED, UNSEEN, Shape
from runner.data.config import LABEL_TYPES, NUMBER_TYPES, FieldConfig
from runner.fields.examples import Examples
from runner.fields.raw import Raw, count_ids, id_type, pieces, translate
from runner.fields.schema import UNKNOWN, Field, Schema, Vocabulary, normalise
from runner.formats.columns import listing, natural_order

BYTE_SCALE = 1 / 255


def fit(train: Raw, specs: Mapping[str, FieldConfig], notes: list[str]) -> Schema:
    vocabularies = {name: _vocabulary(train, name, specs) for name in train.entries if specs[name].vocabulary is None}
    fields = {}
    for name, spec in specs.items():
        level = train.levels[train.field_levels[name]]
        if spec.type == "tree":
            fields[name] = Field(Shape(level, (), 1), type=spec.type)
        elif spec.type in NUMBER_TYPES:
            if not (spec.optional and np.isnan(train.values[name]).all()):
                fields[name] = _numbers(train, name, spec)
        elif vocabulary := vocabularies[owner := _owner(name, specs)]:
            next_of = spec.of if spec.type == "next" else None
            shape = Shape(level, (), len(vocabulary))
            fields[name] = Field(shape, vocabulary, next_of, spec.type, specs[owner].min_count)
            if spec.type == "class":
                notes += _lookalikes(vocabulary.entries, f"{train.source}: in {name!r}")
        if name not in fields and not spec.optional:
            notes.append(f"{train.source} has no labels for the field {name!r}, so a model can't use it.")
    return Schema(fields)


def _owner(name: str, specs: Mapping[str, FieldConfig]) -> str:
    """The field whose options make this field's vocabulary."""
    name = specs[name].of or name if specs[name].type == "next" else name
    return specs[name].vocabulary or name


def _vocabulary(train: Raw, name: str, specs: Mapping[str, FieldConfig]) -> Vocabulary:
    spec, lower = specs[name], bool(specs[name].lower)
    counts: Counter[str] = Counter()
    for user, entries in train.entries.items():
        if _owner(user, specs) == name:
            for entry, count in zip(entries, count_ids(train.values[user], len(entries)).tolist(), strict=True):
                counts[normalise(entry, lower)] += count
    kept = [entry for entry, count in counts.items() if count >= spec.min_count]
    if spec.type not in LABEL_TYPES:
        entries = sorted(entry for entry in kept if entry != UNKNOWN)
        return Vocabulary([*entries, UNKNOWN], len(entries), lower)
    if spec.type == "class" and spec.lower is None:
        _refuse_case_variants(train, name)
    return Vocabulary(sorted(kept, key=natural_order), None, lower)


def _refuse_case_variants(train: Raw, name: str) -> None:
    spellings: dict[str, str] = {}
    for entry in train.entries[name]:
        if (other := spellings.setdefault(normalise(entry, True), normalise(entry, False))) != normalise(entry, False):
            raise InputError(
                f"{train.source}: the labels {other!r} and {entry!r} differ only in letter case. "
                f"Set data.fields.{name}.lower=true to make them one class, or false to keep both."
            )


def _lookalikes(labels: list[str], place: str) -> list[str]:
    plain = {label: unicodedata.normalize("NFKC", label).rstrip(".,;") for label in labels}
    pairs = [(label, other) for label, other in plain.items() if other != label and other in plain]
    return [f"{place}, {label!r} and {other!r} are two classes. Is one a typing error?" for label, other in pairs[:5]]


def _numbers(train: Raw, name: str, spec: FieldConfig) -> Field:
    values, columns = train.values[name], train.columns[name]
    field = Field(
        Shape(train.levels[train.field_levels[name]], values.shape[1:]),
        type=spec.type,
        columns=columns,
        scale=spec.scale or (BYTE_SCALE if spec.type == "image" and values.dtype == np.uint8 else 1.0),
    )
    if not (spec.type == "number" and len(columns) > 1 if spec.standardize is None else spec.standardize):
        return field
    count = np.maximum(1, sum((~np.isnan(values[piece])).sum(0) for piece in pieces(values)))
    mean = sum(np.nansum(values[piece], 0, np.float64) for piece in pieces(values)) / count
    deviation = np.sqrt(sum(np.nansum((values[piece] - mean) ** 2, 0) for piece in pieces(values)) / count)
    deviation[deviation <= 1e-12 * np.abs(mean)] = 1  # a constant column, give or take rounding
    return replace(field, mean=mean.tolist(), deviation=deviation.tolist())


def check_fits(schema: Schema, specs: Mapping[str, FieldConfig]) -> None:
    """Refuse options that would have given the stored schema another vocabulary or scale."""
    for name, field in schema.fields.items():
        if name not in specs:
            continue
        spec, owner = specs[name], _owner(name, specs)
        pairs: dict[str, tuple[object, object]] = {f"{name}.type": (field.type or spec.type, spec.type)}
        if field.vocabulary is not None:
            pairs[f"{owner}.lower"] = (field.vocabulary.lower, bool(specs[owner].lower))
            pairs[f"{owner}.min_count"] = (field.min_count, specs[owner].min_count)
        if spec.standardize is not None:
            pairs[f"{name}.standardize"] = (field.mean is not None, spec.standardize)
        if spec.scale is not None:
            pairs[f"{name}.scale"] = (field.scale, spec.scale)
        for option, (stored, wanted) in pairs.items():
            if stored != wanted:
                raise InputError(
                    f"the checkpoint was trained with {option}={stored}, and its vocabulary and scaling can't change. "
                    "Keep that value, or train a new model.",
                    f"data.fields.{option}",
                )


def encode(raw: Raw, schema: Schema, notes: list[str]) -> Examples:
    examples = Examples(raw.count, raw.levels, {}, {}, raw.offsets, raw.parents, source=raw.source, lines=raw.lines)
    for name, field in schema.fields.items():
        if name not in raw.field_levels:
            continue
        examples.field_levels[name] = level = raw.field_levels[name]
        if field.vocabulary is None:
            examples.values[name] = _scaled(raw, name, field, examples) if field.shape.dims else raw.values[name]
            continue
        source = field.next_of or name
        table = field.vocabulary.encode(raw.entries[source])
        # Id -1 reads the table's last entry.
        missing = UNLABELLED if field.vocabulary.unknown is None else field.vocabulary.unknown
        if field.next_of and field.min_count == 1:  # then training never has the unknown entry as a target
            table[(table == missing) & np.array([entry != UNKNOWN for entry in raw.entries[source]], bool)] = UNSEEN
        ids = translate(np.append(table, missing).astype(id_type(len(field.vocabulary))), raw.values[source])
        if field.next_of:
            ids[:-1] = ids[1:]
            ids[raw.offsets[level][1:] - 1] = UNLABELLED
        examples.values[name] = ids
        if UNSEEN in table and len(rows := np.flatnonzero(ids == UNSEEN)):
            unseen = [raw.entries[source][index] for index in raw.values[source][rows + bool(field.next_of)].tolist()]
            examples.unseen[name] = unseen
            notes.append(
                f"{raw.source}: {len(rows):,} held-out value(s) of {name!r} never occur in training, "
                f"and count as errors: {listing(dict.fromkeys(unseen))}."
            )
    return examples


def _scaled(raw: Raw, name: str, field: Field, examples: Examples) -> Array:
    values = raw.values[name]
    if values.shape[1:] != field.shape.dims:
        if values.dtype.kind == "f" and np.isnan(values).all():
            return np.full((len(values), *field.shape.dims), np.nan, np.float32)
        found, wanted = (" x ".join(map(str, dims)) for dims in (values.shape[1:], field.shape.dims))
        raise InputError(f"{raw.source}: each {name!r} has {found} numbers, but in training it had {wanted}.")
    if field.scale == BYTE_SCALE and values.dtype.kind == "f" and 0 < values.max(initial=0) <= 1:
        raise InputError(f"{raw.source}: {name!r} runs up to 1, but in training it ran up to 255. Multiply it by 255.")
    if field.mean is None and values.dtype in (np.uint8, np.float32):
        if field.scale != 1:
            examples.scaling[name] = (0.0, field.scale)
        return values
    result = np.empty(values.shape, np.float32)
    for piece in pieces(values):
        result[piece] = (values[piece] - np.array(field.mean or 0.0)) / np.array(field.deviation or 1.0) * field.scale
    return result


def add_word_dropout(train: Examples, schema: Schema, specs: Mapping[str, FieldConfig]) -> None:
    """A word seen n times is dropped with chance a / (a + n), where a makes that `word_dropout` for n = 1."""
    for name, spec in specs.items():
        vocabulary = schema.fields[name].vocabulary if name in schema.fields else None
        if spec.word_dropout and vocabulary is not None and vocabulary.unknown is not None:
            users = [user for user in train.values if _owner(user, specs) == name and specs[user].type != "next"]
            counts = sum(count_ids(train.values[user], len(vocabulary)) for user in users)
            weight = spec.word_dropout / (1 - spec.word_dropout)
            chances = np.asarray(weight / (weight + counts), np.float32)
            train.word_dropout |= dict.fromkeys(users, (vocabulary.unknown, chances))
