"""The same rows get the same answer, however they are stored and whichever rows are beside them."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import treadle

ROWS = 120


def orders():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "zip": rng.choice(["02134", "00501", "94110"], ROWS),
            "price": rng.uniform(5, 3000, ROWS).round(2),
            "items": pd.array(rng.choice([1, 2, 3, 7, None], ROWS), "Int64"),
            "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, ROWS), "D"),
            "wait": pd.to_timedelta(rng.integers(60, 80_000, ROWS), "s"),
            "gift": rng.random(ROWS) < 0.5,
            "plan": pd.Categorical(rng.choice(["free", "plus", None], ROWS)),
        }
    )
    return frame.assign(late=np.where((frame["zip"] == "02134") ^ (frame["price"] > 1500), "yes", "no"))


def as_typed(frame):
    """As a person would type it, and a spreadsheet would leave its codes."""
    return frame.assign(
        zip=frame["zip"].astype(int),
        price=frame["price"].map("${:,.2f}".format),
        day=frame["day"].dt.strftime("%d-%b-%Y"),
        gift=frame["gift"].map({True: "TRUE", False: "FALSE"}),
    )


def saved(path, save, **options):
    save(path, index=False, **options)
    return path


def as_json(frame):
    return frame.astype({"day": str, "wait": str}).to_json(orient="records")


def as_polars(frame):
    return pytest.importorskip("polars").from_pandas(frame)


def as_workbook(frame, folder):
    pytest.importorskip("openpyxl")
    return saved(folder / "a.xlsx", frame.astype({"wait": str}).to_excel)


FORMS = {
    "csv": lambda frame, folder: saved(folder / "a.csv", frame.to_csv),
    "typed csv": lambda frame, folder: saved(folder / "b.csv", as_typed(frame).to_csv),
    "semicolons": lambda frame, folder: saved(folder / "c.csv", frame.to_csv, sep=";", decimal=","),
    "workbook": as_workbook,
    "parquet": lambda frame, folder: saved(folder / "a.parquet", frame.to_parquet),
    "pandas": lambda frame, folder: frame,
    "pandas from csv": lambda frame, folder: pd.read_csv(saved(folder / "d.csv", frame.to_csv)),
    "date index": lambda frame, folder: frame.set_index("day"),
    "floats for codes": lambda frame, folder: frame.astype({"zip": float, "items": float}),
    "objects": lambda frame, folder: frame.astype(object),
    "arrow": lambda frame, folder: pa.Table.from_pandas(frame),
    "polars": lambda frame, folder: as_polars(frame),
    "records": lambda frame, folder: frame.to_dict("records"),
    "json": lambda frame, folder: json.loads(as_json(frame)),
}


def train(data, folder):
    settings = {"data.label": "late", "trainer.max_steps": 10, "tracking.enabled": False, "threads": 1}
    return treadle.train("tabular", settings | {"hydra.run.dir": str(folder / "run")}, train=data).model


def answers(model, data):
    return [record["label_probabilities"]["yes"] for record in model.predict_records(data)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")
    return train(FORMS["csv"](orders(), folder), folder)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_rows_gets_one_answer_alone_or_among_others(model, form, tmp_path):
    frame = orders().drop(columns="late")
    expected = answers(model, FORMS["csv"](frame, tmp_path))
    assert len(set(expected)) > ROWS // 2
    assert answers(model, FORMS[form](frame, tmp_path)) == pytest.approx(expected, abs=1e-5)
    for row in range(4):
        alone = FORMS[form](frame[row : row + 1], tmp_path)
        assert answers(model, alone) == pytest.approx([expected[row]], abs=1e-5)


@pytest.mark.parametrize("form", ["semicolons", "workbook", "parquet", "pandas", "records"])
def test_every_form_of_the_rows_trains_one_model(model, form, tmp_path):
    frame = orders()
    other = train(FORMS[form](frame, tmp_path), tmp_path)
    assert answers(other, frame) == pytest.approx(answers(model, frame), abs=1e-4)
