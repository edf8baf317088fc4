"""What scoring needs to know of a target's labels: which is positive, and whether a split has any known one."""

from collections.abc import Sequence

from ops.base.errors import InputError
from runner.fields.examples import Examples
from runner.fields.schema import Field, Schema
from runner.formats.columns import listing
from runner.inference.heads import Head

AFFIRMATIVE = {"yes", "true", "positive"}
# These mean yes only beside one that means no: `1` may stand beside `2`, and `y` beside `x`.
AFFIRMATIVE_IN_A_PAIR = {"1", "1.0", "+1", "+", "y", "t", "pos", "on", "ja", "oui", "si", "sí", "sim", "wahr", "vrai"}
NEGATIVE = {"0", "0.0", "-1", "-1.0", "-", "n", "f", "neg", "off", "nein", "nee", "non", "no", "não", "falsch", "faux"}


def positive_class(field: Field) -> int:
    """Return the id of the positive one of two classes: the one that means yes, or else the rarer in training."""
    if field.vocabulary is None or len(field.vocabulary) != 2:
        return 1
    labels = [label.casefold() for label in field.vocabulary.entries]
    for index in (1, 0):
        if labels[index] in AFFIRMATIVE or (labels[index] in AFFIRMATIVE_IN_A_PAIR and labels[1 - index] in NEGATIVE):
            return index
    return 0 if field.counts and field.counts[0] < field.counts[1] else 1


def require_known_labels(heads: Sequence[Head], schema: Schema, examples: Examples, split: str) -> None:
    """Refuse a split whose labels are all new to the model, since it can neither train it nor score it."""
    for name in (head.target for head in heads):
        unseen = examples.unseen.get(name)
        vocabulary = schema.fields[name].vocabulary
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
