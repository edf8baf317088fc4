from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

from runner.formats import casts
from runner.formats.cells import CellError
from runner.formats.options import Dialect, ReadOptions
from runner.formats.parsing import CellParser, code_of, gaps, is_date, is_numeral, labels, looks_dated, looks_numeric
from runner.formats.table import distinct

HOLDERS = pytest.mark.parametrize("column", [list, pa.array, lambda cells: pa.chunked_array([cells[:1], cells[1:]])])
NUMBERS = {
    "$476.09": 476.09,
    "$1,200": 1200,
    "-$5": -5,
    "($1,200.50)": -1200.5,
    "1.234,50\xa0€": 1234.5,
    "12%": 0.12,
    "12,5 %": 0.125,
    "USD 7": 7,
    "28.41K": 28410,
    "$1.2M": 1.2e6,
    "1 days 02:00:00": 93600,
    "-1 days +23:00:00": -3600,
    "0:01:30.5": 90.5,
    "#DIV/0!": np.nan,
}


def parser(trained=None, **options):
    return CellParser(ReadOptions(**options), trained and Dialect("csv", **trained))


def days(times):
    return [str(each)[:10] for each in times.values]


@pytest.mark.parametrize("cell", NUMBERS)
def test_numbers_with_units_are_read_with_a_remark(cell):
    for column in ([cell, "7"], pa.array([cell, "7"])):
        own = parser()
        np.testing.assert_array_equal(own.numbers(column, "x").values, [NUMBERS[cell], 7])
        assert len(own.take_remarks()) == 1


@pytest.mark.parametrize("cell", ["12 kg", "2024-01-02", "1.2.3", "$", "5%5", "(555) 123", "1_000", "0x10", "K"])
def test_what_is_no_number(cell):
    assert not is_numeral(cell)
    assert parser().numbers(pa.array(["0.5", cell])).unreadable.tolist() == [1]


@HOLDERS
def test_gaps_are_apart_from_unreadable_cells(column):
    cells = column(["1.5", "", " n/a", None, "many", "inf", " 2 ", "1,23,456"])
    values, unreadable = parser().numbers(cells)
    np.testing.assert_array_equal(values, [1.5, *[np.nan] * 5, 2, 123456])
    assert unreadable.tolist() == [4, 5]
    assert np.flatnonzero(gaps(cells)).tolist() == [1, 2, 3]
    assert np.flatnonzero(looks_numeric(cells)).tolist() == [0, 6, 7]


@pytest.mark.parametrize("mark", ["point", "comma", None])
def test_arrow_reads_a_long_column_as_python_reads_its_cells(mark, monkeypatch):
    monkeypatch.setattr(casts, "MANY", 0)
    numbers = ["7", "-$5", "12 %", " 3 ", "5 €", "", None, "n/a", "$", "1 2", "3K"]
    numbers += ["$1,200.50", "-0.5%", "1,234", "1.5e3"] if mark else []
    if mark == "comma":
        numbers = [cell and cell.translate(str.maketrans(",.", ".,")) for cell in numbers]
    times = ["25/03/24 9:30 PM", "1/4/24 24:00", "2-Mar-24 0:05 +0200", "3/4/24", "3/4/24 25:00", "", None, "soon"]
    one, other = parser(decimal=mark), parser(decimal=mark)
    np.testing.assert_equal(one.numbers(pa.array(numbers)), other.numbers(numbers))
    np.testing.assert_equal(one.dates(pa.array(times)), other.dates(times))
    assert len(one.take_remarks()) == len(other.take_remarks()) == 4
    for test in (gaps, looks_numeric, looks_dated):
        np.testing.assert_equal(test(pa.array(numbers + times)), test(numbers + times))


def test_durations_are_seconds_however_they_are_held():
    span = timedelta(hours=1, seconds=1.5)
    for cells in ([span], [time(1, 0, 1, 500_000)], [str(span)]):
        assert parser().numbers(cells).values == parser().numbers(pa.array(cells)).values == [3601.5]


@HOLDERS
def test_the_cell_with_the_rarer_decimal_mark_is_the_fault(column):
    with pytest.raises(CellError, match="'2,5' doesn't fit.*data.decimal") as caught:
        parser().numbers(column(["7", "2,5", "1.5", "1.234", "0.25"]))
    assert caught.value.index == 1


@HOLDERS
@pytest.mark.parametrize("trained", [{"decimal": "point"}, {"columns": ["x"]}])
def test_after_training_a_neighbour_never_changes_a_number(column, trained):
    own = parser(trained)
    with pytest.raises(CellError, match="data.decimal"):
        own.numbers(column(["1.234", "0,5"]))
    assert own.numbers(column(["1.234", "2"])).values[0] == 1.234


def test_a_file_with_another_delimiter_shows_its_own_decimal_mark():
    own = parser({"decimal": "point", "delimiter": ","})
    own.use_delimiter(";")
    assert own.numbers(["1.234", "0,5"]).values.tolist() == [1234, 0.5]


@pytest.mark.parametrize(
    "cell",
    [
        *["2024-03-25", "2024/3/25", "25/03/2024", "3/25/24", "25.03.2024", "25. 3. 2024", "25-Mar-24", "20240325"],
        *["March 25, 2024", "Mon, 25 Mar 2024 00:00:00 GMT", "2024-03-25T00:00:00+01:00", "3/25/2024 12:00 AM"],
        *["2024-W13-1", "2024-W13", "2024-03-24 24:00", "24/03/2024 24:00:00", "Mon Mar 25 00:00:00 CET 2024"],
        *["Monday, 25th of March 2024", "25MAR2024", "25/Mar/2024:00:00:00 -0700", "2024-03-25T00", "20240325T0000"],
        *["2024-03-25/2024-03-31", "25 March 2024 00h00", "25.3.2024 00.00", 20240325, date(2024, 3, 25)],
    ],
)
def test_spellings_of_a_day(cell):
    for column in ([cell, None], pa.array([cell, None])):
        assert parser().dates(column).values.tolist() == [datetime(2024, 3, 25), None]
        assert looks_dated(column).tolist() == [True, False]


@pytest.mark.parametrize("cell", ["2024-04", "04/2024", "Apr-24", "April 2024", "2024Q2", "Q2 2024", "2024M04"])
def test_spellings_of_a_month(cell):
    assert days(parser().dates([cell])) == ["2024-04-01"]


@pytest.mark.parametrize("cell", ["12", "2024", "May", "3.5", "31/31/2024", "A-12-3", "market 12", "10:30", 202412])
def test_what_is_no_date(cell):
    assert not is_date(cell)
    assert parser().dates([cell, ""]).unreadable.tolist() == [0]


@pytest.mark.parametrize(
    "cell",
    [
        "2023-06-01T00:30:00+02:00",
        "2023-06-01 00:30:00.000 +0200",
        "Thu Jun 01 2023 00:30:00 GMT+0200 (Central European Summer Time)",
        "1 June 2023 12:30 am UTC+2",
        datetime(2023, 6, 1, 0, 30, tzinfo=ZoneInfo("Europe/Paris")),
    ],
)
def test_a_time_keeps_its_own_day_and_its_offset(cell):
    for column in ([cell], pa.array([cell])):
        times = parser().dates(column)
        assert times.values.tolist() == [datetime(2023, 6, 1, 0, 30)]
        assert times.utc.tolist() == [datetime(2023, 5, 31, 22, 30)]


@pytest.mark.parametrize(
    ("cells", "years"),
    [
        (["Nov-67", "Jan-68", "Dec-70"], [1967, 1968, 1970]),
        (["25-Mar-70", "25/03/70"], [1970, 1970]),
        ([f"25/03/{year % 100:02}" for year in range(1930, 2010, 5)], list(range(1930, 2010, 5))),
        (["25/03/21", "25/03/45"], [2021, 2045]),
    ],
)
def test_years_of_two_digits_are_one_run_which_training_fixes(cells, years):
    own = parser()
    assert [int(day[:4]) for day in days(own.dates(cells, "born"))] == years
    later = CellParser(ReadOptions(), own.decisions_in(Dialect("csv")))
    assert [int(days(later.dates([cell], "born"))[0][:4]) for cell in cells] == years


@pytest.mark.parametrize(
    ("cell", "form", "day"),
    [(202301, "%G%V", "2023-01-02"), ("202052", "%Y%V", "2020-12-21"), ("01022024 24", "%d%m%Y %H", "2024-02-02")],
)
def test_a_time_format(cell, form, day):
    assert days(parser().dates([cell], time_format=form)) == [day]


def test_day_and_month_need_a_setting_another_row_or_the_training_file():
    with pytest.raises(CellError, match="'01/02/2024'.*data.date_order") as caught:
        parser().dates(["01/01/2024", "01/01/2024", "01/02/2024"])
    assert caught.value.index == 2
    for own, more in ((parser(date_order="dmy"), []), (parser(), ["13/02/2024"]), (parser({"date_order": "dmy"}), [])):
        assert days(own.dates(["01/02/2024", *more]))[0] == "2024-02-01"
    with pytest.raises(CellError, match="'02/13/2024' doesn't fit.*training"):
        parser({"date_order": "dmy"}).dates(["01/02/2024", "02/13/2024"])
    assert days(parser(date_order="ymd").dates(["24/02/01"])) == ["2024-02-01"]


def test_codes_and_labels_have_one_spelling():
    assert {code_of(label) for label in labels(["02134", 2134, 2134.0, " 2134.00", "+2134"])[1]} == {"2134"}
    assert [code_of(code) for code in ("000", "1.50", "-07", "100", "0A1", "")] == ["0", "1.5", "-7", "100", "0A1", ""]
    ids, entries = labels(["a ", None, "a", True, "TRUE", 1])
    assert (ids.tolist(), entries) == ([0, 1, 0, 2, 2, 3], ["a", "", "true", "1"])


@pytest.mark.parametrize("cell", [{1}, ([1],), {"a": [1]}, [[1]]])
def test_a_collection_in_a_cell_is_unreadable(cell):
    assert distinct([1, cell, 1])[0].tolist() == [0, 1, 0]
    assert parser().numbers([1, cell]).unreadable == parser().dates([None, cell]).unreadable == [1]
    with pytest.raises(CellError, match="where one value belongs"):
        labels([1, cell])
