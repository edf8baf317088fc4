"""A pandas DataFrame as rows. A row's position, from 1, stands in for its line."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ops.base.errors import InputError
from runner.formats.base import Row

_ROWS_AT_ONCE = 10_000


@dataclass(frozen=True)
class FrameRows:
    """Can be read more than once."""

    frame: Any

    def __iter__(self) -> Iterator[Row]:
        names = list(map(str, self.frame.columns))
        for name, count in Counter(names).items():
            if count > 1:
                raise InputError(f"{count} columns of the DataFrame are named {name!r}. Rename all but one.")
        for start in range(0, len(self.frame), _ROWS_AT_ONCE):
            part = self.frame.iloc[start : start + _ROWS_AT_ONCE].astype(object)
            for number, cells in enumerate(part.where(part.notna(), None).to_numpy().tolist(), start + 1):
                plain = (cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells)
                yield number, dict(zip(names, plain, strict=True))


def frame_rows(frame: Any) -> FrameRows:
    """An index with a name counts as a column."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return FrameRows(frame.reset_index(named) if named else frame)
