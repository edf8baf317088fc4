"""The options of a field, and those of a table's columns."""

from dataclasses import dataclass, field
from typing import Literal

from ops.base.errors import InputError
from runner.formats.options import ReadOptions


@dataclass(frozen=True)
class FieldConfig:
    """One entry of `data.fields`. docs/data.md describes each option, and each type says which it takes."""

    type: str
    column: str | int | list[str | int] | None = None  # by default, the field's own name
    of: str | None = None
    vocabulary: str | None = None  # another field, whose vocabulary and its options this one shares
    lower: bool | None = None
    min_count: int = 1
    word_dropout: float = 0.0
    split: Literal["words", "spaces", "characters", "jamo", "subwords"] | None = None
    missing: list[str | int] | None = None
    optional: bool = False
    standardize: bool | None = None
    scale: float | None = None
    shape: list[int] | None = None
    heads: str | int | None = None
    transitions: str | int | None = None
    size: int | None = None  # the most subwords

    def __post_init__(self) -> None:
        if self.heads is not None and self.of is not None:
            raise InputError(f"put `heads:` on the field {self.of!r}, which this one follows.", "heads")
        if self.vocabulary is not None and (self.lower is not None or self.min_count != 1 or self.word_dropout):
            message = f"set lower, min_count and word_dropout on {self.vocabulary!r}, whose vocabulary this field uses."
            raise InputError(message, "vocabulary")
        if self.min_count < 1:
            raise InputError(f"min_count must be at least 1, not {self.min_count}.", "min_count")
        if self.size is not None and not 2 <= self.size <= 1_000_000:
            raise InputError(f"size must be from 2 to 1,000,000, not {self.size}.", "size")
        if not 0 <= self.word_dropout < 1:
            raise InputError(f"word_dropout must be at least 0 and below 1, not {self.word_dropout}.", "word_dropout")
        if self.shape is not None and (len(self.shape) != 3 or min(self.shape) < 1):
            raise InputError("shape must be [channels, height, width].", "shape")
        if self.scale is not None and not 0 < self.scale < float("inf"):
            raise InputError(f"scale must be above 0, not {self.scale}.", "scale")

    @property
    def columns(self) -> list[str]:
        if self.column is None:
            return []
        return [str(name) for name in (self.column if isinstance(self.column, list) else [self.column])]


@dataclass(frozen=True)
class ColumnOptions(ReadOptions):
    """The keys of the `data` section that give columns a part to play."""

    types: dict[str, str] = field(default_factory=dict)  # by column, in place of the type that is worked out
    ignore: list[str] = field(default_factory=list)
    group: str | None = None
    time: str | None = None
    series: str | None = None

    @property
    def key_columns(self) -> dict[str, str]:
        """By option, the columns that order and group the rows."""
        named = {"group": self.group, "time": self.time, "series": self.series}
        return {option: column for option, column in named.items() if column is not None}
