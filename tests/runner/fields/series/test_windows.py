"""From a table to windows, with no model."""

import numpy as np
import pandas as pd
import pytest

from ops.base.errors import InputError


def arrays(examples):
    return {name: np.asarray(view) for name, view in examples.values.items()}


def targets(windows):
    future = np.asarray(windows.values["future"])
    return windows.restore(np.arange(len(future)), future).reshape(windows.count, -1)


def test_order_and_layout_make_no_difference(loaded, shop):
    frame, wide = shop, shop.pivot(index="t", columns="s", values="y")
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


def test_nothing_in_training_depends_on_later_rows(loaded, shop):
    frame = shop.assign(heat=np.arange(200.0) % 11, deal=np.arange(200) % 3)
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


def test_missing_times_and_values_are_reported_and_are_no_targets(loaded, shop):
    frame = shop[:100].drop(index=93)
    frame.loc[95, "y"] = np.nan
    dataset = loaded(frame, split_steps={"test": 10})
    assert "1 time(s) are missing, such as after 2024-04-02" in (notes := " ".join(dataset.notes))
    assert "1 value(s) to forecast are missing" in notes
    assert np.isnan(targets(dataset.splits["test"])[2]).tolist() == [False, True, False, True, False]
    assert np.isfinite(arrays(dataset.splits["test"])["past"]).all()


def test_a_new_series_shorter_than_the_context_is_forecast(loaded, shop, last_values, tmp_path):
    dataset = loaded(shop, horizon=2, context=30)
    (tmp_path / "new.csv").write_text("y,t,s\n5,2030-01-01,one\n7,2024-05-02,two\n6,2024-05-01,two\n")
    days = ["2030-01-02", "2030-01-03", "2024-05-03", "2024-05-04"]
    assert last_values(dataset, tmp_path / "new.csv") == {
        "s": ["one"] * 2 + ["two"] * 2,
        "t": days,
        "y": [5, 5, 7, 7],
    }


def test_a_test_file_continues_the_training_series(loaded, shop, tmp_path):
    frame = shop
    frame[frame.t >= "2024-04-05"].to_csv(tmp_path / "later.csv", index=False)
    dataset = loaded(frame[frame.t < "2024-04-05"], test=str(tmp_path / "later.csv"))
    np.testing.assert_allclose(targets(dataset.splits["test"]), [frame.y[95:100], frame.y[195:]], rtol=1e-5)


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        (["a", "2024-01-03", 1, 0], {}, r"t.csv:4 and \S*t.csv:202 are both for the time 2024-01-03"),
        (["a", "2024-01-03 11:00", 1, 0], {}, r"t.csv:202 .* steps of 1 day"),
        (["a", "2224-01-03", 1, 0], {}, r"most times are missing.*t.csv:202"),
        (["a", None, 1, 0], {}, r"t.csv:202: this row has no 't'"),
        (["a", "2024-04-10", 1, 5], {"static": ["size"]}, r"t.csv:202 .* not static"),
        (["a", "2024-04-10", 1, 0], {"known": ["y"]}, "named twice"),
        (["a", "2024-04-10", 1, 0], {"target": "why"}, "no column 'why'"),
        (["a", "2024-04-10", 1, 0], {"split_steps": {"valid": 200}}, "too few"),
    ],
)
def test_faults_are_named_with_their_place(loaded, shop, row, options, message):
    frame = shop.assign(size=0).astype({"t": str})
    frame.loc[200] = row
    with pytest.raises(InputError, match=message):
        loaded(frame, **options)


def test_a_season_is_found_where_times_are_numbers(loaded):
    noise, step = np.random.default_rng(0).normal(size=400), np.arange(400)
    for values, season in ((5 * np.sin(step * np.pi / 6) + step / 10 + noise, 12), (noise, 1)):
        assert loaded(pd.DataFrame({"t": step, "y": values})).splits["train"].spec.season == season


def test_rows_with_no_target_at_the_end_are_the_ones_that_are_forecast(loaded, shop, last_values):
    dataset = loaded(shop.assign(y=shop.y.where(shop.t < "2024-04-07")), horizon=3)
    assert "missing" not in " ".join(dataset.notes)
    assert last_values(dataset)["t"] == ["2024-04-07", "2024-04-08", "2024-04-09"] * 2


@pytest.mark.parametrize(("mark", "otherwise"), [("feast", "none"), (1, "no")])
def test_a_blank_in_a_known_column_is_a_value(loaded, shop, mark, otherwise):
    is_feast = shop.index % 9 == 0
    blank = loaded(shop.assign(day=np.where(is_feast, mark, None)), known=["day"])
    filled = loaded(shop.assign(day=np.where(is_feast, str(mark), otherwise)), known=["day"])
    np.testing.assert_equal(arrays(blank.splits["train"]), arrays(filled.splits["train"]))
    assert "known: day (2 classes, one of them blank)" in " ".join(blank.notes)


@pytest.mark.parametrize("multiplied", [False, True])
def test_a_pattern_is_taken_out_exactly_and_noise_is_left_in(loaded, multiplied):
    pattern, step = np.array([5, -9, 1, 0, 7, -4.0]), np.arange(60)
    values = 50 * (1 + pattern[step % 6] / 10) if multiplied else step - 90 + pattern[step % 6]
    windows = loaded(pd.DataFrame({"t": step, "y": values}), season=6, horizon=6).splits["valid"]
    centre = windows.restore(np.arange(6), arrays(windows)["adjusted_units"][:6, :1])[:, 0]
    half_the_trend = 0 if multiplied else np.arange(1, 7) / 2
    np.testing.assert_allclose(centre + half_the_trend, targets(windows)[0], atol=1e-3)
    noise = pd.DataFrame(
        {"s": np.arange(3000) // 60, "t": step.tolist() * 50, "y": np.random.default_rng(0).normal(size=3000)}
    )
    assert arrays(loaded(noise, season=6).splits["valid"])["adjusted_past"][:, -3].mean() < 0.3


def test_a_refit_has_the_windows_of_all_the_rows(loaded, shop):
    train, *held_out = loaded(shop).splits.values()
    assert np.nanmax(targets(train)) < np.nanmax(targets(train.joined(held_out))) == pytest.approx(shop.y.max())
