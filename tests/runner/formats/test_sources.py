"""Every kind of input, as the batches that it gives."""

import random
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ops.base.errors import InputError
from runner.base import files
from runner.formats import delimited
from runner.formats.options import ReadOptions
from runner.formats.parsing import labels
from runner.formats.report import ReadingNotes
from runner.formats.source import open_source, records_batch
from runner.formats.table import cells_of, kind_of
from tests.runner.data.samples import put


def opened(origin, columns=("*",), **options):
    return open_source(origin, ReadOptions(**options), columns, ReadingNotes(str(origin)[-40:]))


def read(origin, columns=("*",), **options):
    """The cells by column, the lines, and the notes as one text."""
    source = opened(origin, columns, **options)
    batch = source.read_all()
    cells = {name: cells_of(column) for name, column in batch.columns.items()}
    return cells, batch.lines.tolist(), " ".join(source.report.summary())


def test_arrow_and_python_read_a_csv_file_alike_wherever_its_blocks_end(tmp_path, monkeypatch):
    rng, path = random.Random(0), tmp_path / "a.csv"
    cells = ["x", "é", "1", "", '"a,b"', '"a\nb"', '"a""b"', '5"', "x y"] * 6 + [" x", "x ", ' "q"', '"a"b', '"', "a"]
    odd_rows = ["", ",,", "a,b,c", "# note", "Total,1,2", "lone", " , , "]

    def outcome():
        try:
            return read(path, ["a"])
        except InputError as error:
            return str(error)

    for _ in range(80):
        rows = [rng.choice(odd_rows) if rng.random() < 0.1 else ",".join(rng.choices(cells, k=3)) for _ in range(6)]
        put(path, "\n".join(["a,b,c", *rows]))
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "_regular_rows", lambda *_: None)
            expected = outcome()
        for size in (1, 20, 1000):
            monkeypatch.setattr(delimited, "BLOCK", size)
            assert outcome() == expected, rows


@pytest.mark.parametrize(
    ("top", "names"),
    [
        ("site,depth,heat\n,m,°C\n", ["site", "depth", "heat"]),
        ("site,depth,heat\nWhere?,How deep?,How warm?\n{a},{b},{c}\n", ["site", "depth", "heat"]),
        ("site,Water,\n,depth,heat\n", ["site", "Water depth", "Water heat"]),
        ("site,Water,Water\n,depth,heat\n", ["site", "Water depth", "Water heat"]),
    ],
)
def test_further_rows_of_a_header_are_not_examples(tmp_path, top, names):
    cells, lines, notes = read(put(tmp_path / "a.csv", top + "p,1,2.5\nq,3,4.5\np,5,6.5\n"))
    assert (list(cells), len(lines)) == (names, 3)
    assert "part of the header" in notes


@pytest.mark.parametrize("first", ["p,unknown,", "r,unknown,n/a", "r,,", "p,low,high"])
def test_a_first_row_with_no_numbers_is_still_an_example(tmp_path, first):
    assert read(put(tmp_path / "a.csv", f"site,depth,heat\n{first}\np,1,2.5\nq,3,4.5\n"))[1] == [2, 3, 4]


def test_a_row_of_data_is_never_the_header(tmp_path):
    rows = "".join(f"2021-05-0{day},{day},7\n" for day in range(1, 6))
    with pytest.raises(InputError, match="a.csv:2: this row has 3 cell"):
        read(put(tmp_path / "a.csv", "when,left,right,spare\n" + rows))
    with pytest.raises(InputError, match="a.csv:1: this row holds data.*data.header=false"):
        read(put(tmp_path / "a.csv", rows))
    assert list(read(put(tmp_path / "a.csv", "0,1\n5,6\n"))[0]) == ["0", "1"]


def test_a_column_with_no_name_is_read_if_it_has_cells(tmp_path):
    cells, _, notes = read(put(tmp_path / "a.csv", ",a,,,b,\n0,1,2,,3,4\n1,1,2,,3,4\n"))
    assert list(cells) == ["Unnamed: 0", "a", "Unnamed: 2", "b", "Unnamed: 5"]
    assert "left out as a row index" in notes


def test_one_column_shows_the_decimal_mark_of_another(tmp_path):
    source = opened(put(tmp_path / "a.csv", "count;price;note\n1.710;2,5;1.5\n3;;none of it\n"))
    assert source.parser.numbers(source.read_all().columns["count"]).values.tolist() == [1710, 3]


def test_a_stray_carriage_return_ends_no_line(tmp_path):
    cells, lines, notes = read(put(tmp_path / "a", b"one\ntwo\rmore\nthree\n"), format="lines")
    assert (cells["text"], lines) == (["one", "two more", "three"], [1, 2, 3])
    assert "a:2: a carriage return" in notes


@pytest.mark.parametrize(
    "index", [pd.date_range("2022-01-01", periods=3, freq="MS"), pd.period_range("2022-01", "2022-03", freq="M")]
)
def test_a_frame_reads_the_same_from_every_way_of_keeping_it(tmp_path, index):
    frame = pd.DataFrame(
        {
            "wait": pd.to_timedelta([90, None, 100_000], "s"),
            "kind": pd.Categorical([7, 8, 7]),
            "count": pd.array([1, None, 3], "Int64"),
            "seen": pd.date_range("2022-03-26", periods=3, tz="Europe/Oslo"),
        },
        index,
    )
    frame.to_csv(tmp_path / "a.csv")
    frame.to_parquet(tmp_path / "a.parquet")
    records = records_batch(frame.reset_index(names="time").to_dict("records"))
    for origin in (frame, pa.Table.from_pandas(frame), tmp_path / "a.csv", tmp_path / "a.parquet", records):
        source = opened(origin)
        columns, parser = source.read_all().columns, source.parser
        assert parser.dates(columns["time"]).values.tolist() == [datetime(2022, month, 1) for month in (1, 2, 3)]
        assert parser.dates(columns["seen"]).offsets.tolist() == [3600, 3600, 7200]
        np.testing.assert_array_equal(parser.numbers(columns["wait"]).values, [90, np.nan, 100_000])
        np.testing.assert_array_equal(parser.numbers(columns["count"]).values, [1, np.nan, 3])
        assert labels(columns["kind"])[1] == ["7", "8"]
    source = opened(frame)
    assert [kind_of(column) for column in source.read_all().columns.values()] == [
        "date",
        "duration",
        "category",
        "number",
        "date",
    ]
    assert source.periods == ({"time": "M"} if isinstance(index, pd.PeriodIndex) else {})


def test_objects_in_a_frame_stay_as_they_are():
    frame = pd.DataFrame(
        {"mixed": [1, "a", pd.NA], "sets": [{"b", "a"}, np.arange(2), None], "bins": pd.cut([1, 5, 9], [0, 5, 9])}
    )
    assert read(frame)[0] == {
        "mixed": [1, "a", None],
        "sets": [["a", "b"], [0, 1], None],
        "bins": ["(0, 5]", "(0, 5]", "(5, 9]"],
    }


def test_a_polars_frame():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame(
        {"a": ["x", None], "b": polars.Series(["u", "v"], dtype=polars.Categorical), "c": [[1], []]}
    )
    for origin in (frame, frame.lazy()):
        assert read(origin)[0] == {"a": ["x", None], "b": ["u", "v"], "c": [[1], []]}
    assert labels(opened(frame).read_all().columns["b"])[1] == ["u", "v"]


def test_a_reader_may_yield_arrays_as_cells_or_as_columns():
    images = np.arange(24, dtype=np.uint8).reshape(4, 2, 3)
    by_row = [(at + 1, {"image": image}) for at, image in enumerate(images)]
    for content in (by_row, iter([{"image": images[:3]}, {"image": images[3:]}]), {"image": images}):
        batch = opened(content).read_all()
        np.testing.assert_array_equal(batch.columns["image"], images, strict=True)
        assert batch.lines.tolist() == [1, 2, 3, 4]


def test_the_files_of_a_pattern_may_spell_and_order_their_columns_differently(tmp_path):
    put(tmp_path / "p2.csv", "Size,kind\n1,a\n")
    put(tmp_path / "p10.csv", "Title\nkind,size\nb,2\n")
    source = opened(tmp_path / "p*.csv", ["size"])
    batch = source.read_all()
    assert cells_of(batch.columns["Size"]) == ["1", "2"]
    assert source.report.place(batch.lines[1]).endswith("p10.csv:3")


def test_parquet_is_limited_by_the_columns_that_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "ALWAYS_UNPACKED", 1 << 20)
    pd.DataFrame({"small": 1, "large": ["x" * 1000] * 5000}).to_parquet(tmp_path / "a.parquet")
    assert list(read(tmp_path / "a.parquet", ["small"])[0]) == ["small"]
    with pytest.raises(InputError, match="unpack to more than 1 MB"):
        read(tmp_path / "a.parquet", ["large"])


def test_a_workbook_is_read_as_it_shows(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["old", "figures"])
    book.active.sheet_state = "hidden"
    book.create_sheet("Cover").append(["Made for the board"])
    sheet = book.create_sheet("Shown")
    for row in (["Sales"], ["shop", "sold", "lost"], ["north", 1, "#DIV/0!"], [None, 2, 3], ["south", 4, None]):
        sheet.append(row)
    for area in ("A1:C1", "A3:A4", "B5:C5"):
        sheet.merge_cells(area)
    book.active = 1
    book.save(tmp_path / "a.xlsx")
    cells, _, notes = read(tmp_path / "a.xlsx")
    assert cells == {"shop": ["north", "north", "south"], "sold": [1, 2, 4], "lost": ["#DIV/0!", 3, 4]}
    assert "hidden: 'Sheet'" in notes and "merged cells" in notes


def test_a_ts_file_is_a_long_table(tmp_path):
    content = (
        "# made up\n@problemName x\n@univariate false\n@classLabel true 1 2\n@DATA\n1,?,3:4,5:1\n\n6,NaN:7,NaN:2\n"
    )
    cells, lines, _ = read(put(tmp_path / "a.ts", content))
    assert cells == {"id": list("1112"), "dim_0": [1, None, 3, 6], "dim_1": [4, 5, None, 7], "label": list("1112")}
    assert lines == [6, 6, 6, 8]


def test_a_ts_file_with_timestamps_and_a_number_to_predict(tmp_path):
    row = "(2020-01-01 10:00:00,1),(2020-01-01 09:00:00,2):(2020-01-01 10:00:00,3):0.5"
    cells = read(put(tmp_path / "a.ts", f"@timeStamps true\n@targetLabel true\n@data\n{row}\n"))[0]
    assert [time.hour for time in cells["time"]] == [9, 10]
    assert (cells["dim_0"], cells["dim_1"], cells["label"]) == ([2, 1], [None, 3], [0.5, 0.5])


@pytest.mark.parametrize(
    ("row", "message"),
    [("1,2:3,4:a", "2 dimension"), ("1,x:a", "'x' is not a number"), ("1,2", "no label"), ("1:c", "'c'")],
)
def test_a_fault_in_a_ts_file_has_its_line(tmp_path, row, message):
    with pytest.raises(InputError, match=f"a.ts:4: .*{message}"):
        read(put(tmp_path / "a.ts", f"@classLabel true a b\n@data\n1,2:b\n{row}\n"))
