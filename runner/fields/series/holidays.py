"""A country's public holidays, from the package `holidays`."""

from functools import lru_cache
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError


def holiday_dates(country: str, first: Any, last: Any) -> tuple[Array, Array]:
    """Return the sorted days and the names of the holidays in the years from one day's to another's.

    `country` is a code such as `US`, with a region as in `DE-BY`, or a market such as `NYSE`.
    """
    first_year, last_year = (int(day.astype("datetime64[Y]").astype(np.int64)) + 1970 for day in (first, last))
    return _of_years(country, max(first_year, 1800), min(last_year, 2200))


@lru_cache(maxsize=8)
def _of_years(country: str, first: int, last: int) -> tuple[Array, Array]:
    import holidays

    code, _, region = country.partition("-")
    try:
        # Without a language, the names would follow the machine's locale, and a model stores them.
        found = holidays.country_holidays(code.upper(), region or None, range(first, last + 1), language="en_US")
    except (NotImplementedError, TypeError) as error:
        hint = "Give a country's code, such as US, or DE-BY with a region"
        raise InputError(f"there are no holidays for {country!r} ({error}). {hint}.", "data.holidays") from None
    days = sorted(found)
    return np.array(days, "datetime64[D]"), np.array([found.get_list(day)[0] for day in days], object)
