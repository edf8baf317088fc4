"""The shipped field types, by family. Importing the package registers them all."""

from runner.fields.base import FIELD_TYPES
from runner.fields.types import features, labels, numbers, sequence, subwords, trees, window, words  # noqa: F401

__all__ = ["FIELD_TYPES"]
