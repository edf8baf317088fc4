"""From a table to windows, with no model."""

import numpy as np
import pandas as pd
import pytest

from ops.base.errors import InputError
from runner.base.options import parse
from runner.data.config import DataConfig
from runner.data.load import load
from runner.data.predicted import Prediction
from runner.data.series.continuing import Continuation


def shop(days=100):
    times, step = pd.date_range("2024-01-01", periods=days), np.arange(days)
    parts = [
        pd.DataFrame({"s": name, "t": times, "y": size * (step % 7) + step}) for name, size in (("a", 1), ("b", 90))
    ]
    return pd.concat(parts, ignore_index=True).astype({"y": float})


@pytest.fixture
def loaded(tmp_path):
    def loaded(frame, **options):
        frame.to_csv(tmp_path / "t.csv", index=False)
        usual = {"train": str(tmp_path / "t.csv"), "time": "t", "target": "y", "horizon": 5}
        loaded.config = parse(DataConfig, usual | ({"series": "s"} if "s" in frame else {}) | options, "data")
        return load(loaded.config)

    return loaded


def arrays(examples):
    return {name: np.asarray(view) for name, view in examples.values.items()}


def targets(windows):
    future = np.asarray(windows.values["future"])
    return windows.restore(np.arange(len(future)), future).reshape(windows.count, -1)


def naive_table(loaded, dataset, path):
    continuation = Continuation(loaded.config, dataset.schema, path)
    naive = continuation.examples.baselines(np.arange(continuation.examples.count))["naive"]
    return continuation.table({"loss": Prediction("future", naive)})


def test_order_and_layout_make_no_difference(loaded):
    frame, wide = shop(), shop().pivot(index="t", columns="s", values="y")
    expected = loaded(frame).splits
    shuffled = pd.concat([frame[:1], frame[1:].sample(frac=1, random_state=0)])
    across = wide.T.rename(columns=lambda day: str(day.date())).reset_index()
    for other in (
        loaded(shuffled),
        loaded(wide.reset_index()[::-1], target="*"),
        loaded(across, layout="series_per_row", time=None, target="*"),
    ):
        for split, windows in expected.items():
            np.testing.assert_equal(arrays(other.splits[split]), arrays(windows))


def test_nothing_in_training_depends_on_later_rows(loaded):
    frame = shop().assign(heat=np.arange(200.0) % 11, deal=np.arange(200) % 3)
    options = {"past": ["heat"], "known": ["deal"], "split_steps": {"valid": 10, "test": 10}}
    frame.loc[[78, 79], "y"] = np.nan
    before = loaded(frame, **options)
    frame.loc[frame.t >= "2024-03-21", ["y", "heat"]] = 1e6
    after = loaded(frame, **options)
    np.testing.assert_equal(arrays(after.splits["train"]), arrays(before.splits["train"]))
    assert after.schema == before.schema and after.fingerprints["train"] == before.fingerprints["train"]
    assert after.fingerprints["valid"] != before.fingerprints["valid"]
    np.testing.assert_equal(arrays(after.splits["valid"])["past"][-6], arrays(before.splits["valid"])["past"][-6])


def test_windows_are_normalised_by_their_own_past_and_every_origin_is_scored(loaded):
    splits = loaded(pd.DataFrame({"t": range(100), "y": 1e12 + np.arange(100)}), context=8).splits
    np.testing.assert_allclose(targets(splits["test"]) - 1e12, np.arange(90, 96)[:, None] + np.arange(5), atol=0.01)
    past = arrays(splits["train"])["past"]
    np.testing.assert_allclose(past, np.tile((np.arange(8) - 3.5) / np.arange(8).std(), (len(past), 1)), atol=1e-5)


def test_missing_times_and_values_are_reported_and_are_no_targets(loaded):
    frame = shop()[:100].drop(index=93)
    frame.loc[95, "y"] = np.nan
    dataset = loaded(frame, split_steps={"test": 10})
    assert "1 time(s) are missing, such as after 2024-04-02" in (notes := " ".join(dataset.notes))
    assert "1 value(s) to forecast are missing" in notes
    assert np.isnan(targets(dataset.splits["test"])[2]).tolist() == [False, True, False, True, False]
    assert np.isfinite(arrays(dataset.splits["test"])["past"]).all()


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (pd.date_range("2020-01-31", periods=48, freq="ME"), ["2024-01-31", "2024-02-29"]),
        (pd.date_range("2020-01-01", periods=48, freq="MS").strftime("%Y-%m"), ["2024-01-01", "2024-02-01"]),
        (pd.date_range("2012-01-01", periods=48, freq="QS"), ["2024-01-01", "2024-04-01"]),
        (pd.date_range("1970-01-01", periods=48, freq="YS"), ["2018-01-01", "2019-01-01"]),
        (pd.date_range("2024-01-01", periods=49, freq="B"), ["2024-03-08", "2024-03-11"]),
        (pd.date_range("2024-01-01", periods=48, freq="7D").strftime("%d/%m/%Y"), ["2024-12-02", "2024-12-09"]),
        (pd.date_range("2024-01-01", periods=48, freq="15min"), ["2024-01-01 12:00:00", "2024-01-01 12:15:00"]),
        (pd.date_range("2024-01-01", periods=59).strftime("%Y%m%d"), ["2024-02-29", "2024-03-01"]),
        (pd.date_range("2020-01-01", periods=48, freq="MS").strftime("%Y%m"), ["2024-01-01", "2024-02-01"]),
        (range(-10, 230, 5), [230, 235]),
    ],
)
def test_a_series_is_continued_on_its_own_calendar(loaded, tmp_path, times, following):
    dataset = loaded(pd.DataFrame({"t": times, "y": np.arange(len(times))}), horizon=2)
    assert "missing" not in " ".join(dataset.notes)
    assert naive_table(loaded, dataset, tmp_path / "t.csv") == {"t": following, "y": [len(times) - 1] * 2}


def test_a_new_series_shorter_than_the_context_is_forecast(loaded, tmp_path):
    dataset = loaded(shop(), horizon=2, context=30)
    (tmp_path / "new.csv").write_text("y,t,s\n5,2030-01-01,one\n7,2024-05-02,two\n6,2024-05-01,two\n")
    days = ["2030-01-02", "2030-01-03", "2024-05-03", "2024-05-04"]
    assert naive_table(loaded, dataset, tmp_path / "new.csv") == {
        "s": ["one"] * 2 + ["two"] * 2,
        "t": days,
        "y": [5, 5, 7, 7],
    }


def test_a_test_file_continues_the_training_series(loaded, tmp_path):
    frame = shop()
    frame[frame.t >= "2024-04-05"].to_csv(tmp_path / "later.csv", index=False)
    dataset = loaded(frame[frame.t < "2024-04-05"], test=str(tmp_path / "later.csv"))
    np.testing.assert_allclose(targets(dataset.splits["test"]), [frame.y[95:100], frame.y[195:]], rtol=1e-5)


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        (["a", "2024-01-03", 1, 0], {}, r"t.csv:4 and \S*t.csv:202 are both for the time 2024-01-03"),
        (["a", "2024-01-03 11:00", 1, 0], {}, r"t.csv:202 .* steps of 1 day"),
        (["a", "2224-01-03", 1, 0], {}, r"t.csv:202 .* nearly all times are missing"),
        (["a", None, 1, 0], {}, r"t.csv:202: this row has no 't'"),
        (["a", "2024-04-10", 1, 5], {"static": ["size"]}, r"t.csv:202 .* not static"),
        (["a", "2024-04-10", 1, 0], {"known": ["y"]}, "named twice"),
        (["a", "2024-04-10", 1, 0], {"target": "why"}, "no column 'why'"),
        (["a", "2024-04-10", 1, 0], {"split_steps": {"valid": 200}}, "too few"),
    ],
)
def test_faults_are_named_with_their_place(loaded, row, options, message):
    frame = shop().assign(size=0).astype({"t": str})
    frame.loc[200] = row
    with pytest.raises(InputError, match=message):
        loaded(frame, **options)


def test_a_season_is_found_where_times_are_numbers(loaded):
    noise, step = np.random.default_rng(0).normal(size=400), np.arange(400)
    for values, season in ((5 * np.sin(step * np.pi / 6) + step / 10 + noise, 12), (noise, 1)):
        assert loaded(pd.DataFrame({"t": step, "y": values})).splits["train"].framing.season == season
