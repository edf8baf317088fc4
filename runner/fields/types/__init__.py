"""The shipped field types, by family. Importing the package registers them all."""

from runner.fields.base import FIELD_TYPES
from runner.fields.series import field  # noqa: F401
from runner.fields.types import answers, features, labels, numbers, sequence, subwords, trees, words  # noqa: F401

__all__ = ["FIELD_TYPES"]
