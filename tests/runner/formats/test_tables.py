import gzip
import json

import numpy as np
import pytest

from ops.base.errors import InputError
from runner.formats import READERS, Reader
from tests.runner.data.samples import decoded, load_file

PRICED = {"text": {"column": "review_text"}, "price": {"type": "number"}}
CLEAN = 'review_text,label,price\n"Fine, truly",good,1234.5\nNA,null,-2\n'
OBJECTS = [
    {"review_text": "Fine, truly", "label": "good", "price": 1234.5},
    {"price": -2, "review_text": "NA", "label": "null"},
]
SAVED = {
    "clean.csv": CLEAN,
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "excel.txt": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "german.csv": "review_text;label;price\nFine, truly;good;1.234,5\nNA;null;\u22122\n;;\n",
    "hint.csv": "sep=|\nreview_text|label|price\nFine, truly|good|1 234,5\nNA|null|-2\n",
    "title.csv": "Reviews, by label\n\n# Exported today\n" + CLEAN + "Total,,1232.5\nPage 1\n\n\n",
    "names.csv": ' Price , LABEL ,Review Text,\n"1,234.5", good , "Fine,\ntruly",\n\n-2.0,null,NA,\n',
    "joined.csv": 'review_text,label,price\n"Fine, truly",good,1234.5\n\ufeffreview_text,label,price\nNA,null,-2\n',
    "tabs.tsv": "review_text\tlabel\tprice\nFine, truly\tgood\t1.2345e3\nNA\tnull\t-2",
    "lines.jsonl": "\n\n".join(map(json.dumps, OBJECTS)),
    "array.json": json.dumps(OBJECTS, indent=2),
    "keys.jsonl": json.dumps(OBJECTS[0]) + '\n{"Review Text": "NA", "Label": "null", "price": "-2"}',
}


def check_reviews(dataset):
    assert decoded(dataset, "text") == [["fine", ",", "truly"], ["na"]]
    assert decoded(dataset, "label") == ["good", "null"]
    assert decoded(dataset, "price") == [[1234.5], [-2]]


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(tmp_path, name):
    check_reviews(load_file(tmp_path / name, SAVED[name], "table", PRICED))


def test_parquet_and_npz_give_the_same(tmp_path):
    import pyarrow.parquet

    table = pyarrow.Table.from_pylist(OBJECTS)
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    np.savez_compressed(tmp_path / "a.npz", **table.to_pydict())
    for name in ("a.parquet", "a.npz"):
        check_reviews(load_file(tmp_path / name, None, "table", PRICED))


HEAD = "review_text,label,price\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", HEAD + "a,b,1\nfine, truly,good,2\n", r"a.csv:3: this row has 4 cell"),
        ("a.csv", HEAD + "broken\nline,good,2\n", r"a.csv:2: this row has 1 cell"),
        ("a.csv", HEAD + '"a\nb",c,1\n"open,good,2\nx,y,3\n', r"a.csv:4: .*data.quoting"),
        ("a.csv", HEAD + 'a,b,"1,234"\n', r"a.csv:2: .*data.decimal"),
        ("a.csv", HEAD + 'a,b,1.5\na,b,"2,5"\n', r"a.csv:3: .*data.decimal"),
        ("a.csv", "review_text;label;price\na;b;1.234\n", r"a.csv:2: .*data.decimal"),
        ("a.csv", HEAD + "a,b,12 kg\n", r"a.csv:2: '12 kg' is not a number.*'price'"),
        ("a.csv", HEAD + "a,b,0.5\na,b,inf\n", r"a.csv:3: 'inf' is too large"),
        ("a.csv", HEAD + "a,Good,1\nb,good,2\n", r"data.fields.label.lower=true"),
        ("a.csv", "body,label,price\na,b,1\n", r"no column 'review_text'.*'body'.*data.text="),
        ("a.csv", "review_text,label,label,price\na,b,c,1\n", r"2 columns are named 'label'"),
        ("a.csv", HEAD, "holds no examples"),
        ("a.csv", HEAD + "a,,1\n", r"holds no examples.*skipped 1 row \(line 2\)"),
        ("a.tsv", 'review_text\tlabel\tprice\n"a\tb\t1\nc"\td\t2\n', r"a.tsv:2: .*data.quoting=false"),
        ("a.jsonl", json.dumps(OBJECTS[0]) + "\n{oops}\n", r"a.jsonl:2: this is not valid JSON"),
        ("a.jsonl", '{"a": ' + "[" * 100_000, r"a.jsonl:1: this is not valid JSON"),
        ("a.jsonl", json.dumps(OBJECTS)[:-1], "never closes"),
        ("a.jsonl", json.dumps(OBJECTS[0] | {"label": ["a", "b"]}), r"a.jsonl:1: it holds a list"),
        ("a.parquet", "not parquet", "not a Parquet file"),
        ("a.npz", "not npz", "not an NPZ file"),
    ],
    ids=lambda value: value[:30],
)
def test_faults_and_ambiguities_name_their_place_and_fix(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        load_file(tmp_path / name, content, "table", PRICED)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,234"], {"decimal": "comma"}, 1.234),
        (["1,234"], {"decimal": "point"}, 1234),
        (["1.234", "0,5"], {}, 1234),
        (["1.234", "0.123"], {}, 1.234),
    ],
)
def test_a_setting_or_another_row_settles_the_decimal_mark(tmp_path, cells, options, expected):
    content = "x;y\n" + "".join(f"{cell};a\n" for cell in cells)
    dataset = load_file(tmp_path / "a.csv", content, None, {"x": {"type": "number"}}, **options)
    assert decoded(dataset, "x")[0] == pytest.approx([expected])


@pytest.mark.parametrize(
    ("cell", "expected"), [('"Wow" it', ['"', "wow", '"', "it"]), ('"a ""b""\nc"', ["a", '"', "b", '"', "c"])]
)
def test_quotes_in_tsv_are_text_unless_a_spreadsheet_wrote_them(tmp_path, cell, expected):
    assert decoded(load_file(tmp_path / "a.tsv", f"text\tlabel\n{cell}\tx\n", "table"), "text") == [expected]


def test_every_skipped_row_is_counted(tmp_path):
    content = "Title\n" + HEAD + "a,b,1\n,b,1\na,,1\na,b,n/a\n ,b,2\n"
    dataset = load_file(tmp_path / "a.csv", content, "table", PRICED)
    assert dataset.splits["train"].count == 1
    assert [note.split("a.csv: ")[1] for note in dataset.notes] == [
        "read as csv, 3 columns, comma-separated, cells may be quoted.",
        "skipped 1 row (line 1): above the header.",
        "skipped 2 rows (lines 4, 7): no value for 'review_text'.",
        "skipped 1 row (line 5): no value for 'label'.",
        "skipped 1 row (line 6): no value for 'price'.",
    ]


@pytest.mark.parametrize("data", ["table", "tabular"])
def test_a_skipped_row_names_the_column_as_the_file_does(tmp_path, data):
    dataset = load_file(tmp_path / "a.csv", "text,Verdict\na,b\nc,\nd,e\n", data, label="verdict")
    assert any(note.endswith("no value for 'Verdict'.") for note in dataset.notes)


def test_a_table_with_no_header_and_labels_that_a_spreadsheet_rewrote(tmp_path):
    dataset = load_file(tmp_path / "a.csv", "10,a b\n2.0,c\n2,d\n", "table", header=False, text=2, label=1)
    assert decoded(dataset, "label") == ["10", "2", "2"]
    assert dataset.schema.fields["label"].vocabulary.entries == ["2", "10"]


def test_a_plug_in_reader_only_yields_rows(tmp_path):
    class Arrows(Reader, name="arrows"):
        def read(self, path):
            for number, line in enumerate(self.text(path).splitlines(), 1):
                yield number, dict(zip(("text", "label"), line.split(" -> "), strict=True))

    try:
        dataset = load_file(tmp_path / "a", "Nice one -> good\n", "table", format="arrows")
    finally:
        del READERS["arrows"]
    assert (decoded(dataset, "text"), decoded(dataset, "label")) == ([["nice", "one"]], ["good"])


def test_the_row_index_that_pandas_writes_is_not_a_feature(tmp_path):
    dataset = load_file(tmp_path / "a.csv", ",a,b\n0,1,2\n1,3,4\n", None, {"x": {"type": "number", "column": "*"}})
    assert dataset.schema.fields["x"].columns == ["a", "b"]


def test_a_workbook_gives_the_same(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.title = "Cover"
    book.active.append(["Nothing here"])
    sheet = book.create_sheet("Data")
    rows = [["Reviews"], [], list(OBJECTS[0]), ["Fine, truly", "good", 1234.5], ["NA", "null", -2], [], ["A note"]]
    for row in rows:
        sheet.append([None, *row])
    book.save(tmp_path / "a.xlsx")
    dataset = load_file(tmp_path / "a.xlsx", None, "table", PRICED, sheet="Data")
    check_reviews(dataset)
    assert dataset.splits["train"].place(1).endswith("a.xlsx:5")
    with pytest.raises(InputError, match="no sheet 'Dota'. Did you mean 'Data'"):
        load_file(tmp_path / "a.xlsx", None, "table", PRICED, sheet="Dota")
    with pytest.raises(InputError, match="not a workbook"):
        load_file(tmp_path / "b.xlsx", "text,label\n", "table")


def test_text_under_an_empty_header_cell_is_reported(tmp_path):
    dataset = load_file(tmp_path / "a.csv", "label,text,,\nx,one,,\ny,two, three,\n", "table")
    assert decoded(dataset, "text") == [["one"], ["two"]]
    assert "(line 3), text in a column with no name" in dataset.notes[1]


def test_a_lone_first_line_of_a_table_with_no_header_is_skipped(tmp_path):
    dataset = load_file(tmp_path / "a", "|a remark\na, x\nb, y\n", "table", header=False, text=1, label=2)
    assert decoded(dataset, "label") == ["x", "y"]
    assert "skipped 1 row (line 1)" in dataset.notes[1]
