"""The columns that Arrow reads at once: typed ones, and texts in the spellings that programs write."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ops.base.arrays import Array
from runner.formats.table import (
    ARROW,
    Column,
    as_arrow,
    from_numpy,
    is_arrow_text,
    kind_of,
    take,
    text_scalar,
    to_numpy,
)

CLEAN = {
    "point": r"^-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?$",
    "comma": r"^-?[0-9]+(,[0-9]+)?([eE][+-]?[0-9]+)?$",
    None: r"^-?[0-9]+$",
}
# The commonest of the other spellings, which Arrow reads too where a column has many.
FORMATTED = {
    mark: rf"^ *(-?[$€£]{digits}|-?{digits}( ?[%$€£])?) *$"
    for mark, digits in {
        "point": r"([0-9]+|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)?",
        "comma": r"([0-9]+|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]+)?",
        None: "[0-9]+",
    }.items()
}
ANY_USUAL_NUMBER = "|".join([CLEAN["point"], FORMATTED["point"], FORMATTED["comma"]])
_DAY_THEN_CLOCK = r"^[0-9]{1,4}[-/.][0-9A-Za-z]{1,3}[-/.][0-9]{2,4} [0-9]{1,2}:"
NO_DATE = r"^\D*$|[$€£%]|^-?([0-9]{1,7}|[0-9]*[.,][0-9]*[1-9][0-9]*)$"
MANY = 2000  # cells, from which another pass of Arrow's is quicker than Python
EITHER_MARK = r"^-?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_ISO_OFFSET = r"(Z|[+-][0-9]{2}:?[0-9]{2})$"
NO_ROWS = np.zeros(0, np.int64)


class Times(NamedTuple):
    values: Array  # datetime64[us] on the local clock, with NaT for a gap or an unreadable cell
    unreadable: Array
    offsets: Array | None = None  # seconds east of UTC, with NaN where a cell has none
    zone: str | None = None  # of a typed column

    @property
    def utc(self) -> Array:
        """The instants. A time with no offset stays as it is."""
        if self.offsets is None:
            return self.values
        return self.values - np.nan_to_num(self.offsets).astype("timedelta64[s]")


def matches(column: Column, pattern: str) -> Array:
    return to_numpy(pc.match_substring_regex(column, pattern))


def floats(column: Column) -> Array:
    return to_numpy(column.cast(pa.float64(), safe=False))


def with_point(column: Column, mark: str | None) -> Column:
    return pc.replace_substring(column, ",", ".") if mark == "comma" else column


def day_and_clock(column: Column) -> tuple[Column, Column] | None:
    """Split a long column of times, which has far fewer days and clock times. A clock time gets the day 1970-01-01."""
    if not is_arrow_text(column) or len(column) <= MANY or not (has_both := matches(column, _DAY_THEN_CLOCK)).any():
        return None
    column, mask = as_arrow(column).cast(pa.string()), from_numpy(has_both)
    parts = pc.split_pattern(pc.if_else(mask, column, text_scalar(" 0:00")), " ", max_splits=1).flatten()
    days, clocks = (take(parts, np.arange(first, len(parts), 2)) for first in (0, 1))
    return pc.if_else(mask, days, column), pc.binary_replace_slice(clocks, 0, 0, "1970-01-01 ")


def typed_numbers(column: Column) -> Array | None:
    """Convert a column that holds no text. Durations become seconds."""
    kind = kind_of(column)
    if kind == "duration":
        column = as_arrow(column)
        unit = pa.duration("ns") if pa.types.is_time(column.type) else column.type
        ticks = column.cast(pa.time64("ns")) if pa.types.is_time(column.type) else column
        return floats(ticks.cast(pa.int64())) / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[unit.unit]
    if kind in ("number", "flag"):
        return floats(column) if isinstance(column, ARROW) else np.asarray(column, np.float64)
    if isinstance(column, list) and set(map(type, column)) <= {int, float, bool, type(None)}:
        with suppress(OverflowError):
            return np.array(column, np.float64)
    return None


def _microseconds(column: Column) -> Array:
    return to_numpy(column.cast(pa.timestamp("us"), safe=False))


def typed_times(column: Column) -> Times:
    zone = getattr(column.type, "tz", None)
    if zone is None:
        return Times(_microseconds(column), NO_ROWS)
    local = _microseconds(pc.local_timestamp(column))
    return Times(local, NO_ROWS, (local - _microseconds(column)) / np.timedelta64(1, "s"), zone)


def iso_times(column: Column) -> Times | None:
    """Cast a column of ISO 8601 times and empty cells, with an offset on all or on none."""
    if not is_arrow_text(column) or not matches(column[:100], "^[0-9]{4}-[0-9]{2}-|^$").all():
        return None
    column = pc.if_else(pc.equal(column, text_scalar("")), text_scalar(None), column)
    with suppress(pa.ArrowInvalid):
        if not matches(column[:100], ":.*" + _ISO_OFFSET).any():
            return Times(to_numpy(column.cast(pa.timestamp("us"))), NO_ROWS)
        utc = _microseconds(column.cast(pa.timestamp("us", "UTC")))
        local = to_numpy(pc.replace_substring_regex(column, _ISO_OFFSET, "").cast(pa.timestamp("us")))
        return Times(local, NO_ROWS, (local - utc) / np.timedelta64(1, "s"))
    return None
