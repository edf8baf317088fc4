"""A split whose labels are all new to the model can neither train it nor score it."""

from collections.abc import Sequence

from ops.base.errors import InputError
from runner.fields.examples import Examples
from runner.fields.schema import Schema
from runner.formats.columns import listing
from runner.inference.heads import Head


def require_known_labels(heads: Sequence[Head], schema: Schema, examples: Examples, split: str) -> None:
    for name in (head.target for head in heads):
        unseen, vocabulary = examples.unseen.get(name), schema.fields[name].vocabulary
        if unseen and vocabulary and not (examples.values[name] >= 0).any():
            advice = (
                "Train a new model, or cut this one and add an output."
                if split == "train"
                else (f"Spell them as in training, or list those that mean no label in data.fields.{name}.missing.")
            )
            raise InputError(
                f"{examples.source or 'the data'}: no {name!r} of the {split} split is one that the model knows. "
                f"The split has {listing(dict.fromkeys(unseen))}; the model has {listing(vocabulary.entries)}. {advice}"
            )
