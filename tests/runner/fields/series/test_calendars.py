"""Each file is the start of a calendar, and its forecasts must be dated as the rest of that calendar is."""

import numpy as np
import pandas as pd
import pytest
from pandas.tseries.offsets import CustomBusinessDay

from ops.base.errors import InputError

HORIZON = 9


def times(start, frequency, count=60, **more):
    return pd.date_range(start, periods=count, freq=frequency, **more)


def during(index, hours, weekdays=range(7)):
    return index[index.hour.isin(hours) & index.day_of_week.isin(weekdays)]


def series(cells):
    return pd.DataFrame({"t": cells, "y": np.arange(len(cells)) % 11})


HOURS, DAYS = times("2023-01-02", "h", 24 * 26), times("2023-01-02", "D", 400)
REGULAR = "MS ME QS QE QS-FEB YS YE YS-JUL BMS BME BQS BQE BYE 2MS 6ME WOM-3FRI LWOM-THU SMS SME SMS-16 W W-WED 2W 4W B"
CALENDARS = {name: times("2012-01-01", name) for name in f"{REGULAR} D 3D 30D h 6h 15min 10s 250ms".split()} | {
    "the 15th": times("2012-01-01", "MS") + pd.Timedelta(days=14),
    "the 30th": pd.DatetimeIndex([pd.Timestamp("2012-01-30") + pd.DateOffset(months=at) for at in range(56)]),
    "the 15th or the next weekday": times("2012-01-01", "MS") + pd.Timedelta(days=13) + pd.offsets.BDay(),
    "ten-day periods": DAYS[DAYS.day.isin([1, 11, 21])],
    "six days": DAYS[DAYS.day_of_week < 6][:50],
    "Sunday to Thursday": times("2023-01-01", CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu")),
    "three days": DAYS[DAYS.day_of_week.isin([0, 2, 4])][:40],
    "summers": (months := times("2012-01-01", "MS", 120))[months.month.isin(range(5, 10))],
    "office hours": during(HOURS, range(9, 17), range(5))[:85],
    "half past": during(HOURS, range(9, 16), range(5)) + pd.Timedelta(minutes=30),
    "short Saturdays": during(HOURS, range(9, 18), range(5)).union(during(HOURS, range(9, 13), [5])),
    "nights": during(HOURS, [22, 23, 0, 1, 2]),
    "three meals": during(HOURS, [8, 12, 18]),
    "days in Berlin": times("2023-01-27", "D", 64, tz="Europe/Berlin"),
    "weekdays in Tokyo": times("2023-01-02", "B", tz="Asia/Tokyo"),
    "hours into winter": times("2023-10-26 20:00", "h", tz="Europe/Berlin"),
    "hours past the change": times("2023-11-04", "h", tz="America/New_York"),
    "local six hours": times("2023-03-01", "6h", 120).tz_localize("Europe/Berlin"),
    "months in Sydney": times("2018-01-01", "MS", tz="Australia/Sydney"),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_a_calendar_is_continued(loaded, last_values, name):
    index = CALENDARS[name]
    dataset = loaded(series(index[:-HORIZON]), typed=True, horizon=HORIZON)
    assert "missing" not in " ".join(dataset.notes)
    found = last_values(dataset)["t"]
    assert [pd.Timestamp(time).isoformat() for time in found] == [time.isoformat() for time in index[-HORIZON:]]


@pytest.mark.parametrize(
    ("index", "spelling"),
    [
        (times("2020-01-01", "MS"), "%Y-%m"),
        (times("2020-01-01", "MS"), "%Y%m"),
        (times("1966-01-01", "MS"), "%b-%y"),
        (times("2020-01-01", "MS"), "%B %Y"),
        (times("2020-01-01", "MS"), "%YM%m"),
        (times("2010-01-01", "QS"), lambda time: f"{time.year}Q{time.quarter}"),
        (times("2010-01-01", "QS"), lambda time: f"Q{time.quarter} {time.year}"),
        (times("2020-01-06", "W-MON"), "%G%V"),
        (times("2020-01-06", "W-MON"), "%G-W%V"),
        (times("2024-01-01", "D"), "%Y%m%d"),
        (times("2024-01-01", "D"), "%d.%m.%Y"),
        (times("2024-01-01", "D"), lambda time: f"{time.month}/{time.day}/{time.year}"),
        (times("2024-01-01", "D"), "%a, %d %b %Y"),
        (times("2024-01-11", "h"), "%m/%d/%Y %I:%M %p"),
        (times("2024-01-01", "15min"), "%Y-%m-%dT%H:%M:%SZ"),
        (times("2024-01-01", "h", tz="Etc/GMT-2"), "%a %b %d %Y %H:%M:%S GMT%z"),
        (times("2024-01-01", "D", tz="Etc/GMT-1"), pd.Timestamp.isoformat),
        (times("2023-01-01", "W", 50, tz="America/Chicago"), pd.Timestamp.isoformat),
        (times("2023-10-28", "h", tz="Europe/Paris"), pd.Timestamp.isoformat),
    ],
)
def test_times_come_back_in_the_files_spelling(loaded, last_values, index, spelling):
    cells = [spelling(time) if callable(spelling) else time.strftime(spelling) for time in index]
    dataset = loaded(
        series(cells[:-HORIZON]), horizon=HORIZON, date_order="mdy" if spelling == "%m/%d/%Y %I:%M %p" else None
    )
    assert "missing" not in " ".join(dataset.notes)
    assert last_values(dataset)["t"] == cells[-HORIZON:]


@pytest.mark.parametrize(
    ("index", "parts", "options"),
    [
        (HOURS[:50], {"Date": "%Y-%m-%d", "Time": "%H:%M"}, {"time": None}),
        (HOURS[:50], {"Date": "%d %b %Y", "Hour": lambda time: time.hour + 1}, {}),
        (HOURS[:50], {"year": "%Y", "month": "%m", "day": "%d", "hour": lambda time: time.hour}, {}),
        (times("2020-01-01", "MS"), {"Year": "%Y", "Month": "%b"}, {}),
        (times("2010-01-01", "QS"), {"Year": "%Y", "Quarter": lambda time: time.quarter}, {}),
        (times("2020-01-06", "W-MON"), {"Year": "%G", "Week": lambda time: time.week}, {}),
        (times("2023-11-13", "W-MON"), {"Year": "%G", "Week": lambda time: time.week}, {}),
        (times("2018-01-01", "W-MON", 160), {"year": "%G", "week": lambda time: time.week}, {"time": None}),
        (times("2020-01-01", "MS"), {"Year": "%Y", "Month": "%B"}, {"time": None}),
        (HOURS[:50], {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H"}, {"time": None}),
        (DAYS[:50], {"stamp": "%Y|%j"}, {"time_format": "%Y|%j"}),
    ],
)
def test_a_time_may_be_in_several_columns(loaded, last_values, index, parts, options):
    spelt = {
        name: [str(part(at) if callable(part) else at.strftime(part)) for at in index] for name, part in parts.items()
    }
    frame = pd.DataFrame(spelt)[:-HORIZON].assign(y=1)
    found = last_values(loaded(frame, **{"time": list(parts), "horizon": HORIZON} | options))
    assert found == {name: cells[-HORIZON:] for name, cells in spelt.items()} | {"y": [1] * HORIZON}


def test_a_column_of_years_is_the_time_unless_told_otherwise(loaded, last_values):
    frame = pd.DataFrame({"Year": range(2020, 1990, -1), "y": range(30)})
    assert last_values(loaded(frame, time=None, horizon=1)) == {"Year": [2021], "y": [0]}
    assert last_values(loaded(frame, time=[], horizon=1)) == {"time": [31], "y": [29]}


@pytest.mark.parametrize(
    "columns",
    [
        {"t": pd.Timestamp("2019-02-02") + pd.to_timedelta(np.cumsum([28, 28, 35] * 16), "D")},
        {"t": [f"{year}/{year % 100 + 1}" for year in range(2020, 2060)]},
        {"t": [100 * year + period for year in range(2018, 2023) for period in range(1, 14)]},
        {"t": 1949 + np.arange(60) / 12},
        {"year": [2023] * 53, "week": range(1, 54)},
        {"year": np.repeat([2022, 2023], 13), "period": [*range(1, 14)] * 2},
    ],
)
def test_a_fiscal_calendar_is_refused_with_a_setting_that_works(loaded, columns):
    frame = pd.DataFrame(columns).assign(y=1)
    with pytest.raises(InputError, match=r"data.time=\[\]"):
        loaded(frame, time=list(columns))
    assert loaded(frame, time=[]).splits["train"].panel.values.size == len(frame)


@pytest.mark.parametrize(("frequency", "shift"), [("W-FRI", "-1D"), ("h", "3min"), ("B", "2h")])
def test_the_last_times_being_off_their_step_moves_no_forecast(loaded, last_values, frequency, shift):
    index = times("2023-01-06", frequency)
    seen = index[:-HORIZON]
    dataset = loaded(series(seen[:-2].append(seen[-2:] + pd.Timedelta(shift))), typed=True, horizon=HORIZON)
    assert last_values(dataset)["t"] == list(index[-HORIZON:])


def test_whole_numbers_keep_their_step(loaded, last_values):
    assert last_values(loaded(series(range(-10, 230, 5)), horizon=2))["t"] == [230, 235]


@pytest.mark.parametrize("prefix", ["", "Y"])
def test_years_may_name_the_columns(loaded, last_values, prefix):
    frame = pd.DataFrame({"s": ["a", "b"]} | {f"{prefix}{year}": [year, -year] for year in range(2020, 1999, -1)})
    found = last_values(loaded(frame, layout="series_per_row", time=None, target="*", horizon=2))
    with pytest.raises(InputError, match="series_per_row"):
        loaded(frame, time=None, target="*")
    assert found == {"s": list("aabb"), "time": [2021, 2022] * 2, "value": [2020, 2020, -2020, -2020]}


@pytest.mark.parametrize("step", [1, -1])
def test_the_repeated_hour_is_averaged_or_kept(loaded, last_values, step):
    frame = series(times("2022-11-05 12:00", "30min", tz="America/Denver").tz_localize(None)).assign(y=range(60))[
        ::step
    ]
    averaged = loaded(frame, horizon=1)
    assert "daylight saving" in averaged.notes[0] and "data.timezone" in averaged.notes[0]
    assert averaged.splits["train"].panel.values[0, 25:29].tolist() == [25, 27, 28, 30]
    kept = loaded(frame, horizon=1, timezone="America/Denver")
    assert kept.splits["train"].panel.values[0].tolist() == list(range(60))
    assert last_values(kept)["t"] == ["2022-11-06 17:00:00"]


def test_a_market_that_closes_on_holidays_is_not_forecast_on_them(loaded, last_values):
    import holidays

    days = times("2023-01-03", CustomBusinessDay(holidays=list(holidays.NYSE(years=[2023, 2024]))), 254)
    dataset = loaded(series(days[:-HORIZON].strftime("%F")), horizon=HORIZON, holidays="NYSE")
    assert last_values(dataset)["t"] == list(days[-HORIZON:].strftime("%F"))


def test_random_gaps_are_no_closures_and_a_rare_opening_is_reported(loaded):
    for seed in range(4):
        kept = HOURS[np.random.default_rng(seed).random(len(HOURS)) < 0.8]
        assert loaded(series(kept)).splits["train"].spec.calendar.open_slots is None
    dataset = loaded(series(DAYS[(DAYS.day_of_week < 6) | (DAYS == "2023-12-24")]))
    assert dataset.splits["train"].spec.season == 6 and "2023-12-24, are outside" in dataset.notes[0]


@pytest.mark.parametrize("how", ["sum", "mean"])
@pytest.mark.parametrize("frequency", ["6h", "D", "B", "W", "MS", "ME"])
def test_rows_are_aggregated_as_pandas_resamples_them(loaded, last_values, frequency, how):
    rng = np.random.default_rng(0)
    moments = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 182 * 86400, 900), "s")
    orders = pd.DataFrame({"t": moments, "y": rng.integers(1, 9, 900)})
    dataset = loaded(orders, typed=True, frequency=frequency, aggregate=how, horizon=1)
    expected = orders.set_index("t").y.resample(frequency).agg(how)
    np.testing.assert_allclose(dataset.splits["train"].panel.values[0], expected)
    assert last_values(dataset)["t"] == [expected.index[-1] + expected.index.freq]


def test_sums_count_no_rows_as_zero_and_leave_out_an_unfinished_period(loaded, last_values):
    frame = pd.DataFrame({"s": ["old"] * 3 + ["new"] * 100, "t": [*DAYS[:3], *DAYS[:100]], "y": 1})
    dataset = loaded(frame, frequency="W", aggregate="sum", horizon=1)
    assert "partway" in dataset.notes[0]
    assert last_values(dataset) == {"s": ["old", "new"], "t": ["2023-04-16"] * 2, "y": [0, 7]}


def test_sums_make_no_zeros_among_the_rows_to_come(loaded, last_values):
    frame = pd.DataFrame({"t": DAYS[:50].delete([9, 46, 47]), "y": [3] * 44 + [None] * 3})
    dataset = loaded(frame, frequency="D", aggregate="sum", horizon=1)
    assert dataset.splits["train"].panel.values[0, 9] == 0
    assert last_values(dataset) == {"t": [f"{DAYS[45]:%F}"], "y": [3]}


def test_several_columns_may_name_a_series(loaded, last_values):
    frame = pd.concat(series(DAYS[:20]).assign(store=store, item=item) for store in "ab" for item in "pq")
    with pytest.raises(InputError, match=r"data.series=\[store,item\]"):
        loaded(frame, series="store")
    found = last_values(loaded(frame, series=["store", "item"], horizon=1))
    assert (found["store"], found["item"]) == (list("aabb"), list("pqpq"))


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (DAYS[np.random.default_rng(0).random(400) < 0.3], {}, "most times are missing.*data.frequency"),
        (DAYS[0] + pd.to_timedelta(np.random.default_rng(0).integers(0, 10**7, 300), "s"), {}, "data.frequency"),
        (
            DAYS[0] + pd.to_timedelta(np.random.default_rng(0).integers(0, 10**7, 300), "s"),
            {"aggregate": "sum"},
            "data.frequency",
        ),
        (DAYS.repeat(2), {}, "data.aggregate"),
        (DAYS, {"frequency": "fortnightly"}, "not a pandas frequency"),
        (times("2015-01-01", "MS", tz="Europe/London").tz_convert("UTC"), {}, "data.timezone"),
        (DAYS, {"frequency": "W"}, "data.aggregate"),
        (DAYS, {"timezone": "Mars/Olympus"}, "no time zone"),
        (DAYS, {"holidays": "Atlantis"}, "no holidays"),
        (range(50), {"holidays": "US"}, "no dates"),
        ([100 * year + week for year in (2021, 2022) for week in range(53)], {}, "data.time_format"),
    ],
)
def test_times_that_show_no_step_are_refused_with_the_setting(loaded, cells, options, message):
    with pytest.raises(InputError, match=message) as refusal:
        loaded(series(cells), **options)
    assert "delete" not in str(refusal.value).lower()
