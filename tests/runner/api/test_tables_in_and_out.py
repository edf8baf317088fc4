"""What goes into a model and comes out of it is neither misread, shifted nor cut short."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treadle
from tests.runner.api.frames import QUICK
from tests.runner.data.samples import decoded, load_file, put
from tests.runner.export.test_exports import server_of

ZIPS = ["00501", "02134", "07030", "01013"]


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project)


@pytest.fixture(scope="module")
def parcels(tmp_path_factory):
    """A model of a number that is far from zero, and that a padded code settles."""
    rng = np.random.default_rng(0)
    kinds = rng.integers(0, 4, 400)
    days = (np.datetime64("2023-01-01") + rng.integers(0, 90, 400)).astype(str)
    frame = pd.DataFrame({"zip": np.array(ZIPS)[kinds], "day": days, "price": rng.random(400), "cover": "None"})
    frame.loc[0, "zip"] = "99999"
    frame.loc[::2, "cover"] = "Full"
    settings = {"data.label": "due", "trainer.epochs": 15, "data.valid_fraction": 0, "schedule": "cosine"}
    settings |= {"trainer.members": 1, "trainer.average": None, "hydra.run.dir": tmp_path_factory.mktemp("parcels")}
    return treadle.train("tabular", QUICK | settings, train=frame.assign(due=1.7e9 + 100 * kinds + rng.random(400)))


def parcel(**cells):
    return {"zip": "02134", "day": "2023-02-01", "price": 0.5, "cover": "None"} | cells


def test_a_code_is_found_without_its_zeros_and_a_prediction_keeps_its_digits(parcels, capfd):
    for codes in (ZIPS, list(map(int, ZIPS)), list(map(float, ZIPS))):
        found = parcels.model.predict([parcel(zip=code) for code in codes])["label"] - 1_700_000_000
        np.testing.assert_allclose(found, [0, 100, 200, 300], atol=30)
    assert "holds a class" not in capfd.readouterr().err


def test_a_spreadsheets_number_for_a_day_is_that_day(parcels, capfd):
    days = ["2023-02-01", 44958, "44958", 44958.0]
    for cells in (days, [44958] * 4):
        found = parcels.model.predict([parcel(day=day) for day in cells])["label"]
        assert list(found) == list(parcels.model.predict([parcel()] * 4)["label"])
        assert "a spreadsheet's day" in capfd.readouterr().err


def test_a_dict_of_columns_is_a_table(parcels):
    frame = pd.DataFrame([parcel(zip=code) for code in ZIPS])
    for form in ("list", "series"):
        assert list(parcels.model.predict(frame.to_dict(form))["label"]) == list(parcels.model.predict(frame)["label"])
    with pytest.raises(treadle.InputError, match="different lengths"):
        parcels.model.predict(frame.to_dict("list") | {"zip": []})


def test_a_new_class_is_reported_and_a_rare_one_is_not(parcels, capfd):
    parcels.model.predict([parcel(zip="99999"), parcel(zip="12345"), parcel(zip=None)])
    assert "in 1 row (line 2), 'zip' holds a class" in capfd.readouterr().err


@pytest.mark.parametrize("cell", [{1, 2}, ([1],), {"a": 1}])
@pytest.mark.parametrize("column", ["zip", "day", "price"])
def test_a_collection_in_a_cell_is_reported_alone_or_among_others(parcels, capfd, column, cell):
    odd = parcel(**{column: cell})
    for data in ([odd], [odd, parcel()], pd.DataFrame([odd, parcel()])):
        assert np.isfinite(parcels.model.predict(data)["label"]).all()
        assert repr(column) in capfd.readouterr().err


def test_the_server_reads_cells_as_a_file_is_read_and_says_what_is_odd(parcels):
    ask, _ = server_of(parcels.model)
    plain, priced, odd = ask(dataframe_records=[parcel(), parcel(price="$0.50", zip=2134), parcel(day="soon", zip="1")])
    assert plain["label"] == priced["label"] and "warnings" not in plain | priced
    assert sorted(warning.split()[0] for warning in odd["warnings"]) == ["'day'", "'zip'"]
    with pytest.raises(Exception) as refusal:
        ask(dataframe_records=[parcel(day=1677456000000)])
    assert "'day' holds what is no date" in str(refusal.value.__context__)


@pytest.mark.slow
def test_a_csv_request_keeps_a_class_that_pandas_takes_for_a_gap(parcels, run, monkeypatch):
    from mlflow.pyfunc import load_model, scoring_server

    monkeypatch.setattr(scoring_server, "parse_csv_input", scoring_server.parse_csv_input)  # so that it is put back
    run("task=export", f"checkpoint={parcels.folder}", "output=served", "tracking.enabled=false")
    served = load_model("served")
    body = pd.DataFrame([parcel()]).rename(columns={"zip": "ZIP", "day": " day"}).to_csv(index=False)
    answer = scoring_server.invocations(body, "text/csv", served, served.metadata.get_input_schema())
    [record] = json.loads(answer.response)["predictions"]
    assert (record["cover"], record["label"]) == ("None", parcels.model.predict_records(parcel())[0]["label"])


def test_a_pattern_is_predicted_a_block_at_a_time(parcels, run, monkeypatch):
    frame = pd.DataFrame([parcel(zip=code) for code in ZIPS * 5])
    frame[:12].to_csv("part1.csv", index=False)
    frame[12:].to_csv("part2.csv", index=False)
    expected = parcels.model.predict(frame)["label"]
    monkeypatch.setattr("runner.inference.predicting.NUMBERS_AT_ONCE", 100)
    assert len(list(parcels.model.usual_predictor.tables(Path("part1.csv")))) > 1
    run("task=predict", f"checkpoint={parcels.folder}", "input=part*.csv", "output=out.csv")
    written = pd.read_csv("out.csv")
    assert written.loc[11:12, ["file", "line"]].to_numpy().tolist() == [["part1.csv", 13], ["part2.csv", 2]]
    np.testing.assert_allclose(written["label"], expected, atol=1e-2, rtol=0)
    refused = run("task=predict", f"checkpoint={parcels.folder}", "input=part*.csv", "output=part2.csv", status=2)
    assert "would be lost" in refused.output


def test_a_text_is_never_a_files_name_and_empty_texts_keep_their_places(run):
    frame = pd.DataFrame({"text": ["a fine film", "dull plot"] * 9, "label": ["good", "bad"] * 9})
    model = treadle.train("tags", {"threads": 1}).model
    frame.to_csv("secret.csv", index=False)
    assert "".join(model.predict_records("secret.csv")[0]["words"]) == "secret.csv"
    inputs = model.onnx_inputs(["fly to rome", "", "to"])
    assert inputs["words_lengths"].tolist() == [3, 0, 1]
    with pytest.raises(treadle.InputError, match="nothing to predict on"):
        model.onnx_inputs([""])
    Path("texts.txt").write_text("fly to rome\n\nto york\n")
    assert len(model.predict_records(Path("texts.txt"))) == 2
    run("task=predict", "checkpoint=last", "input=texts.txt", "node=embed", "output=out.npz")
    assert np.load("out.npz")["embed_lengths"].tolist() == [3, 0, 2]


def table_with(tmp_path, options=None, **columns):
    frame = pd.DataFrame({name: list(cells) * (60 // len(cells)) for name, cells in columns.items()})
    content = frame.assign(x=np.arange(60) / 7).to_csv(index=False)
    return load_file(tmp_path / "a.csv", content, "tabular", **(options or {}))


def test_lists_of_flags_are_a_flag_for_each_place(tmp_path):
    dataset = table_with(tmp_path, label=["[0, 1, 0]", "[1, 0, 1]", "[0, 0, 0]"])
    flags = dataset.splits["train"].values["label"][:3]
    assert dataset.schema.fields["label"].decode(flags) == flags.tolist() == [[0, 1, 0], [1, 0, 1], [0, 0, 0]]


def test_numbered_classes_and_a_letter_are_classes(tmp_path):
    dataset = table_with(tmp_path, label=[*"1234" * 4, *"123", "X"])
    assert dataset.schema.entries["label"] == [*"1234X"]


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        ([0.25, 1.5, 2, 3.75], "number"),
        (range(0, 600, 10), "class"),
        (["a, b", "a", "b"], "class"),
        (["NA", "EU"], "class"),
    ],
)
def test_a_target_that_prefers_classes_is_a_number_only_with_fractions(tmp_path, labels, kind):
    dataset = table_with(tmp_path, {"fields": {"label": {"prefer": "class"}}}, label=labels)
    assert (dataset.schema.fields["label"].type, dataset.splits["train"].count) == (kind, 60)


def test_a_time_keeps_its_own_day_and_a_suffix_is_a_number(tmp_path):
    days = ["2024-01-01 00:30+02:00", "2024-01-02 23:30-05:00"]
    dataset = table_with(tmp_path, label="ab", day=days, volume=["28.41K", "1.5M", "900"])
    weekdays = [code for row in decoded(dataset, "codes")[:2] for code in row if "weekday" in code]
    assert weekdays == ["day=weekday 0", "day=weekday 1"]
    assert dataset.schema.fields["features"].parts[1].median == 28410


def test_weights_are_no_input_and_follow_their_rows(tmp_path):
    dataset = table_with(tmp_path, {"weight": "w", "valid_fraction": 0.2}, label="abc", w=[1, 2, 3])
    assert dataset.schema.fields["features"].columns == ["x"]
    for split in dataset.splits.values():
        np.testing.assert_array_equal(split.keys["weight"], split.values["label"] + 1)
    with pytest.raises(treadle.InputError, match="a.csv:3: data.weight needs"):
        table_with(tmp_path, {"weight": "w"}, label="abc", w=[1, -2])


def test_a_series_and_a_time_may_be_in_several_columns(tmp_path):
    rows = [
        "a,1,2024-01-02,09:00,4,y",
        "a,2,2024-01-01,09:00,1,n",
        "a,1,2024-01-01,17:00,3,y",
        "a,1,2024-01-01,08:00,2,y",
    ]
    path = put(tmp_path / "a.csv", "\n".join(["shop,till,day,clock,x,label", *rows]))
    dataset = load_file(Path(path), None, "long_table", series=["shop", "till"], time=["day", "clock"])
    order = np.argsort([step[-1] for run in decoded(dataset, "steps") for step in run])
    assert decoded(dataset, "label") == ["y", "n"] and order.tolist() == [3, 0, 1, 2]


def test_a_dict_of_texts_is_a_row_for_each_and_a_dict_of_tokens_is_one_row():
    frame = pd.DataFrame({"text": ["a fine film", "dull plot"] * 9, "label": ["good", "bad"] * 9})
    settings = QUICK | {"trainer.members": 1, "trainer.max_steps": 2}
    model = treadle.train("classify_text", settings, train=frame).model
    assert model.predict_records({"text": ["fine", "dull"]}) == model.predict_records(
        [{"text": "fine"}, {"text": "dull"}]
    )
    assert len(treadle.train("tags", {"threads": 1}).model.predict_records({"words": ["fly", "to"]})) == 1
