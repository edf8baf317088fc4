import csv
import io
import random

import numpy as np
import pytest

from ops.base.errors import InputError
from runner.data.predictions import Prediction
from runner.fields.schema import Schema
from tests.runner.data.samples import config_of, decoded, load_file, put, read_input, records

ROWS = range(120)
WORDS = ["late", "and", "rude", "but", "very", "kind", "staff", "slow"]


def table(**columns):
    columns = {"label": [random.Random(i).choice("ab") for i in ROWS], "filler": [i % 7 / 2 for i in ROWS]} | columns
    csv.writer(text := io.StringIO()).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return text.getvalue()


def loaded(tmp_path, options=None, **columns):
    return load_file(tmp_path / "a.csv", table(**columns), "tabular", **(options or {}))


def types_of(dataset):
    field = dataset.schema.fields["features"]
    return {column: part.type for column, part in zip(field.columns, field.parts, strict=True)}


def codes_of(dataset, column, split="train"):
    rows = decoded(dataset, "codes", split)
    return [[code.partition("=")[2] for code in row if code.startswith(f"{column}=")] for row in rows]


@pytest.mark.parametrize(
    ("name", "cell", "expected"),
    [
        ("price", lambda i: f"${i * 37.5:,.2f}" if i else "#DIV/0!", "number"),
        ("share", lambda i: f"{i % 50}%", "number"),
        ("income", lambda i: 1000 + i * i, "number"),
        ("age", lambda i: "unknown" if i % 5 == 0 else 20 + i % 50, "number"),
        ("mostly_empty", lambda i: i / 3 if i > 110 else "", "number"),
        ("colour", lambda i: ["red", "dark blue", ""][i % 3], "class"),
        ("zip", lambda i: 10000 + i % 9, "class"),
        ("area", lambda i: f"{i % 9:05}", "class"),
        ("store_id", lambda i: i % 4, "class"),
        ("day", lambda i: f"{i % 28 + 1}/{i % 12 + 1}/2023", "date"),
        ("stamp", lambda i: f"2023-05-01 {i % 24:02}:{i % 60:02}", "date"),
        ("remark", lambda i: " ".join(random.Random(i).sample(WORDS, 5)), "text"),
        ("anything", lambda i: 500 + i, None),
        ("customerID", lambda i: i // 3 * 977, None),
        ("mail", lambda i: f"u{i}@example.org", None),
        ("name", lambda i: f"Ann{i % 11} Lee{i % 13}", None),
    ],
)
def test_a_columns_type_is_worked_out_printed_and_stored(tmp_path, name, cell, expected):
    dataset = loaded(tmp_path, **{name: list(map(cell, ROWS))})
    assert types_of(dataset).get(name) == expected
    assert [name, expected or "identifier"] in [line.split()[:2] for line in "\n".join(dataset.notes).split("\n")]
    assert dataset.splits["train"].count == len(ROWS) and np.isfinite(dataset.splits["train"].values["features"]).all()
    assert Schema.from_json(dataset.schema.to_json()) == dataset.schema


def test_settings_change_a_type_and_leave_columns_out(tmp_path):
    columns = {"Row No": list(ROWS), "secret": list(ROWS)}
    options = {"types": {"row_no": "number", "filler": "class"}, "ignore": ["Secret"]}
    assert types_of(loaded(tmp_path, options, **columns)) == {"filler": "class", "Row No": "number"}
    for wrong, message in (
        ({"ignore": ["secrte"]}, "Did you mean 'secret'"),
        ({"types": {"filler": "nubmer"}}, "'number'"),
    ):
        with pytest.raises(InputError, match=message):
            loaded(tmp_path, wrong, **columns)


def test_gaps_are_filled_from_training_and_flagged_and_new_classes_join_the_rare(tmp_path):
    valid = put(tmp_path / "v.csv", "label,filler,x,kind\na,,,new\na,1,oops,RED\nb,1,1e30,\n")
    x, kind = ["" if i == 0 else i % 3 for i in ROWS], ["rare", "", "", *["red"] * 117]
    dataset = loaded(tmp_path, {"valid": valid}, x=x, kind=kind)
    assert np.round(decoded(dataset, "features", "valid"), 1)[:, 1:].tolist() == [[0, 1], [0, 1], [8, 0]]
    assert codes_of(dataset, "kind", "valid") == [["<other>"], ["red"], ["<gap>"]]
    assert codes_of(dataset, "kind")[0] == ["<other>"]
    assert "(line 3), 'x' holds what is no number, such as 'oops'" in dataset.notes[-1]


def test_an_outlier_doesnt_squash_a_skewed_column(tmp_path):
    values = np.array(decoded(loaded(tmp_path, x=[1e9, *np.geomspace(1.5, 1e3, 119)]), "features"))[:, 1]
    assert (np.diff(values[1:]) > 0).all() and np.ptp(values[1:]) > 2


def test_dates_become_a_calendar_or_name_the_setting(tmp_path):
    days = [f"{i % 12 + 1:02}/{i % 5 + 1:02}/2024" for i in ROWS]
    with pytest.raises(InputError, match=r"a.csv:7: in '06/01/2024'.*data.date_order.*'day'"):
        loaded(tmp_path, day=days)
    assert codes_of(loaded(tmp_path, {"date_order": "dmy"}, day=days), "day")[5] == ["month 0", "weekday 5"]


@pytest.mark.parametrize("leak", [lambda y: ["no", "yes"][y > 5], lambda y: y + 0.5, lambda y: "2024-01-01" * (y > 5)])
@pytest.mark.parametrize("numeric", [False, True])
def test_only_a_column_that_gives_the_label_away_gets_a_warning(tmp_path, leak, numeric):
    hidden = sorted(random.Random(i).uniform(0, 10) for i in ROWS)
    label = hidden if numeric else [y > 5 for y in hidden]
    honest = [y + random.Random(-i).gauss(0, 3) for i, y in enumerate(hidden)]
    dataset = loaded(tmp_path, label=label, honest=honest, leak=[3 * y if numeric else leak(y) for y in hidden])
    assert [note.split("'")[1] for note in dataset.notes if "gives the label away" in note] == ["leak"]


@pytest.mark.parametrize(
    ("cells", "kind", "values", "written"),
    [
        (["no", "yes", "NA"], "class", [1], "yes"),
        ([1, 2, 3, ""], "class", [2], "3"),
        (["Paris, France", "Rome, Italy"], "class", [0], "Paris, France"),
        (["$10.50", "$20.50", "#N/A", "$15.50"], "number", [[0]], 15.5),
        (["a;b", "b", "c; a", ""], "labels", [[1, 0, 1]], "a;c"),
        (['["a", "b"]', "[]", "['b']"], "labels", [[0, 1]], ["b"]),
    ],
)
def test_a_target_of_any_kind_goes_back_as_the_file_has_it(tmp_path, cells, kind, values, written):
    dataset = loaded(tmp_path, {"test": str(tmp_path / "a.csv")}, label=[cells[i % len(cells)] for i in ROWS])
    assert dataset.schema.fields["label"].type == kind
    assert dataset.fingerprints["train"] == dataset.fingerprints["test"]
    assert (dataset.splits["train"].count == len(ROWS)) == (kind == "labels" or "Paris" in str(cells))
    encoded, results = read_input(
        config_of("tabular"), dataset.schema, put(tmp_path / "b.csv", "filler\n2\n"), ["label"]
    )
    assert records(results({"loss": Prediction("label", np.array(values))}))[0]["label"] == written


@pytest.mark.parametrize(("label", "kind"), [(lambda i: i % 15, "class"), (lambda i: 600 // (i + 30), "number")])
def test_many_whole_numbers_are_classes_only_if_none_is_rare(tmp_path, label, kind):
    assert loaded(tmp_path, label=list(map(label, ROWS))).schema.fields["label"].type == kind
