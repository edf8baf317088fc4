"""One file for each field type. Importing the package registers them all."""

from runner.fields.base import FIELD_TYPES
from runner.fields.types import (  # noqa: F401
    category,
    characters,
    classes,
    codes,
    features,
    image,
    label_sets,
    next_token,
    number,
    numbers,
    pieces,
    sequence,
    subwords,
    tags,
    target,
    text,
    tokens,
    tree,
    tree_parts,
    window,
)

__all__ = ["FIELD_TYPES"]
