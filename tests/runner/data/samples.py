"""Helpers that write a small file, load it, and turn the arrays back into text."""

from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from runner.base.options import parse
from runner.base.yaml_files import load_yaml
from runner.data.config import DataConfig
from runner.data.inputs import ModelInput
from runner.data.load import load
from runner.data.predictions import decode
from runner.fields.schema import bind
from runner.formats import writing
from runner.formats.layout import to_records

CONF = Path(__file__).resolve().parents[3] / "conf" / "data"


def config_of(name=None, fields=None, **options):
    """A shipped data config, or none, with options and options of fields on top."""
    raw = load_yaml(CONF / f"{name}.yaml") if name else {"fields": {}}
    for field, spec in (fields or {}).items():
        raw["fields"][field] = raw["fields"].get(field, {}) | spec
    return parse(DataConfig, raw | options, "data")


def put(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def load_file(path, content, name=None, fields=None, **options):
    train = str(path) if content is None else put(path, content)
    return load(config_of(name, fields, **{"train": train, "valid_fraction": 0} | options), path.parent)


def decoded(dataset, field, split="train"):
    """A field's values as text or numbers, in a list for each run of its level."""
    examples = dataset.splits[split]
    vocabulary, values = dataset.schema.fields[field].vocabulary, examples.values[field]
    items = [vocabulary.entries[i] if i >= 0 else int(i) for i in values] if vocabulary else np.asarray(values).tolist()
    offsets = examples.offsets.get(examples.field_levels[field])
    return items if offsets is None else [items[start:stop] for start, stop in pairwise(offsets)]


def conllu(*sentences):
    """Each sentence is a list of (form, tag, head)."""
    return "".join(
        "".join(f"{i}\t{form}\t_\t{tag}\t_\t_\t{head}\tdep\t_\t_\n" for i, (form, tag, head) in enumerate(words, 1))
        + "\n"
        for words in sentences
    )


def model_input(config, schema, targets, inputs=None):
    """By default the model reads all but the labels and the optional fields."""
    fields = bind(config.resolved_fields(), schema.fields)
    others = [name for name in schema.fields if not (fields[name].optional or fields[name].is_label)]
    return ModelInput(config, schema, inputs or [name for name in others if name not in targets] or others, targets)


def read_input(config, schema, source, targets, inputs=None):
    """The encoded rows of a file or of texts, and a function that makes `Results` of a stand-in's outputs."""
    reader = model_input(config, schema, targets, inputs)
    encoded = reader.encode(reader.whole(source if isinstance(source, list) else Path(source)))
    return encoded, partial(decode, reader.fields, encoded)


def records(results):
    return to_records(*results)


def write(path, results):
    writing.write(path, [results.batch], results.layout)
