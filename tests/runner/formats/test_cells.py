import datetime

import numpy as np
import pytest

from runner.formats.cells import CellError
from runner.formats.dates import Dates, is_date
from runner.formats.numerals import Numerals, is_numeral

NUMBERS = {
    "$476.09": 476.09,
    "$1,200": 1200,
    "-$5": -5,
    "($1,200.50)": -1200.5,
    "1.234,50\xa0€": 1234.5,
    "12%": 0.12,
    "12,5 %": 0.125,
    "USD 7": 7,
    "1,23,456": 123456,
    "#DIV/0!": np.nan,
}


@pytest.mark.parametrize("cell", NUMBERS)
def test_prices_percentages_and_errors_are_read_with_a_remark(cell):
    numerals = Numerals(None)
    np.testing.assert_allclose(numerals.read([cell]), NUMBERS[cell])
    assert len(numerals.take_remarks()) == (cell != "1,23,456")


@pytest.mark.parametrize("cell", ["12 kg", "2024-01-02", "1.2.3", "$", "5%5", "(555) 123"])
def test_what_is_no_number(cell):
    assert not is_numeral(cell)


@pytest.mark.parametrize(
    "cell",
    [
        *["2024-03-25", "2024/3/25", "25/03/2024", "3/25/24", "25.03.2024", "25. 3. 2024", "25-Mar-24", "20240325"],
        *["March 25, 2024", "Mon, 25 Mar 2024 00:00:00 GMT", "2024-03-25T01:00:00+01:00", "3/25/2024 12:00 AM"],
        *["2024-W13-1", 20240325, datetime.date(2024, 3, 25)],
    ],
)
def test_spellings_of_a_day(cell):
    assert Dates(None).read([cell, ""]).tolist() == [datetime.datetime(2024, 3, 25), None]


@pytest.mark.parametrize("cell", ["2024-04", "04/2024", "Apr-24", "April 2024", "2024Q2", "Q2 2024", "2024M04"])
def test_spellings_of_a_month(cell):
    assert Dates(None).read([cell]).tolist() == [datetime.datetime(2024, 4, 1)]


@pytest.mark.parametrize("cell", ["12", "2024", "May", "3.5", "31/31/2024", "A-12-3", "market 12", "10:30"])
def test_what_is_no_date(cell):
    assert not is_date(cell)


def test_day_and_month_need_a_setting_another_row_or_the_training_file():
    with pytest.raises(CellError, match="'01/02/2024'.*data.date_order") as caught:
        Dates(None).read(["01/01/2024", "01/02/2024"])
    assert caught.value.index == 1
    for dates, more in ((Dates("dmy"), []), (Dates(None), ["13/02/2024"]), (Dates(None, trained="dmy"), [])):
        assert dates.read(["01/02/2024", *more])[0] == np.datetime64("2024-02-01")
    with pytest.raises(CellError, match="doesn't fit"):
        Dates(None).read(["13/02/2024", "02/13/2024"], strict=False)
