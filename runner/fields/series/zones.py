"""Time zones and daylight saving. Times are microseconds, on the local clock unless they are called instants."""

from __future__ import annotations

from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.fields.series.calendar import DAY, HOUR

# One zone for each widely used rule of daylight saving. A file that gives only UTC offsets is matched against them.
_RULES = """Europe/London Europe/Berlin Europe/Athens America/New_York America/Chicago America/Denver
America/Los_Angeles America/Anchorage America/Halifax America/St_Johns America/Mexico_City America/Santiago
America/Sao_Paulo Atlantic/Azores Australia/Sydney Australia/Adelaide Pacific/Auckland Asia/Jerusalem Africa/Cairo"""


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = "Give one such as Europe/Paris, America/New_York or UTC"
        raise InputError(f"there is no time zone {name!r}. {hint}.", "data.timezone") from None


def offsets_at(instants: Array, zone: str) -> Array:
    """Return how far the zone's clock is ahead of UTC at each instant."""
    return _microseconds(_index(instants).tz_localize("UTC").tz_convert(zone).tz_localize(None)) - instants


def offsets_of(times: Array, zone: str, is_summer: Array | None = None) -> Array:
    """Return the UTC offsets of local times. `is_summer` says which is meant where a time comes twice."""
    is_summer = np.ones(len(times), bool) if is_summer is None else is_summer
    return times - _microseconds(_index(times).tz_localize(zone, is_summer, "shift_forward").tz_convert(None))


def first_of_repeats(times: Array, series: Array) -> Array:
    """Mark the readings that no earlier one of their series shares a time with. A file may run backwards in time."""
    rows = np.arange(len(times)) * (1 if times[0] <= times[-1] else -1)
    order = np.lexsort((rows, times, series))
    is_first = np.ones(len(times), bool)
    is_first[order[1:]] = (np.diff(times[order]) != 0) | (np.diff(series[order]) != 0)
    return is_first


def zone_with(times: Array, offsets: Array, expected: str | None) -> str | None:
    """Return a zone that gives these local times their offsets. Offsets that never change show only the `expected`."""
    candidates = [expected] if expected else []
    candidates += _RULES.split() if np.ptp(offsets) else []
    instants, rows = np.unique(times - offsets, return_index=True)
    return next((zone for zone in candidates if (offsets_at(instants, zone) == offsets[rows]).all()), None)


def is_repeated_hour(times: Array, series: Array) -> bool:
    """Whether these repeated times, sorted by series, could all come from clocks going back one night a year."""
    months = times.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    at_night = (times + HOUR) % DAY <= 5 * HOUR
    weekdays = (times // DAY + 3) % 7
    apart = np.diff(times)[np.diff(series) == 0]
    is_once_a_year = ((apart > 0) & (apart < HOUR)) | (apart > 300 * DAY)
    return bool((np.isin(months, (2, 3, 4, 9, 10, 11)) & at_night & (weekdays >= 5)).all() and is_once_a_year.all())


def _index(times: Array) -> Any:
    from pandas import DatetimeIndex

    return DatetimeIndex(times.astype("datetime64[us]"))


def _microseconds(index: Any) -> Array:
    return np.asarray(index.to_numpy("datetime64[us]").astype(np.int64))
