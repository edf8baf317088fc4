import re

import numpy as np
import pandas as pd
import pytest

SHOP = ["data.train=shop.csv", "data.series=store", "data.time=day", "data.target=sold", "data.horizon=7"]
SHOP += ["tracking.enabled=false"]
SHORT = ["trainer.max_steps=150", "data.context=28", "model.nodes.loss.op=mse", "trainer.refit=false"]


@pytest.fixture
def shop(project):
    """A week's pattern, noise, and deals that nothing in the past foretells. The last week has only its deals."""
    random, step, parts = np.random.default_rng(0), np.arange(207), []
    for store, size in (("=north", 10), ("south", 1000)):
        deal = random.random(207) < 0.3
        sold = size * (5 + step % 7 + 4 * deal + random.normal(0, 0.3, 207))
        columns = {"store": store, "day": pd.date_range("2024-01-01", periods=207), "sold": sold}
        parts.append(pd.DataFrame(columns | {"deal": np.where(deal, "yes", "no"), "floor": size}))
    whole = pd.concat(parts)
    whole.assign(sold=whole.sold.where(whole.index < 200)).to_csv(project / "shop.csv", index=False)
    return whole


@pytest.mark.parametrize(
    "model",
    ["smoothing", "mlp", *(pytest.param(name, marks=pytest.mark.slow) for name in ("linear", "rnn", "transformer"))],
)
def test_each_model_beats_the_baselines(run, shop, model):
    outcome = run("+experiment=forecast", f"model=forecast_{model}", *SHOP, *SHORT)
    metrics = outcome.result["metrics"]
    assert metrics["test/mse"] < 0.9 * metrics["test/seasonal_naive/mse"] < metrics["test/naive/mse"]
    assert "seasonal_naive/smape" in outcome.output and "Warning" not in outcome.output


def test_scores_are_in_the_files_units(run, shop):
    words = [
        "data.split_steps.test=7",
        "optimizer.lr=0",
        "trainer.max_steps=1",
        "model=forecast_mlp",
        "trainer.callbacks=[]",
    ]
    metrics = run("+experiment=forecast", *SHOP, *words).result["metrics"]
    sold = shop.sold.to_numpy().reshape(2, -1)
    truth, said = sold[:, 193:200], sold[:, 186:193]
    training = sold[:, :173]
    scales = np.abs(training[:, 7:] - training[:, :-7]).mean(1, keepdims=True)
    errors = np.abs(truth - said)
    expected = {"mae": errors.mean(), "rmse": np.sqrt((errors**2).mean()), "mase": (errors / scales).mean()}
    for name, score in (expected | {"smape": (2 * errors / (truth + said)).mean()}).items():
        assert metrics[f"test/seasonal_naive/{name}"] == pytest.approx(score, rel=1e-4)
        assert metrics[f"test/{name}"] == pytest.approx(score, rel=1e-4)  # a model starts as that baseline


def test_known_inputs_and_intervals_reach_the_predictions(run, shop, project, monkeypatch):
    from matplotlib.figure import Figure

    from runner.inference.reviews.forecast_review import ForecastReview

    reviews, begin = [], ForecastReview.__init__
    monkeypatch.setattr(ForecastReview, "__init__", lambda self, *rest: reviews.append(self) or begin(self, *rest))
    words = ["data.known=[deal]", "data.static=[floor]", "trainer.max_steps=200", "data.context=28"]
    metrics = run("+experiment=forecast_intervals", *SHOP, *words).result["metrics"]
    assert metrics["test/mase"] < 0.4 * metrics["test/seasonal_naive/mase"] and 0.5 < metrics["test/coverage"] < 0.95
    dict(reviews[-3].figures())["forecasts"](figure := Figure(layout="constrained"))
    assert np.isfinite(figure.axes[0].lines[2].get_ydata()).all()

    assert run("task=evaluate", "checkpoint=last").result["metrics"].items() <= metrics.items()
    run("task=predict", "checkpoint=last", "input=shop.csv", "output=next.csv")
    found, wanted = pd.read_csv(project / "next.csv", parse_dates=["day"]), shop[shop.index >= 200]
    assert list(found) == ["store", "day", "sold", "sold_q10", "sold_q90"]
    assert list(found.day) == list(wanted.day) and set(found.store) == {"'=north", "south"}
    assert np.abs(found.sold.to_numpy() / wanted.sold.to_numpy() - 1).mean() < 0.1
    assert ((found.sold_q10 <= found.sold) & (found.sold <= found.sold_q90)).all()
    shop.to_csv(project / "ended.csv", index=False)
    assert "needs 'deal'" in run("task=predict", "checkpoint=last", "input=ended.csv", status=2).output
    assert "on its own" in run("task=evaluate", "checkpoint=last", "input=ended.csv").output
    assert "can't change" in run("task=evaluate", "checkpoint=last", "data.context=9", status=2).output


def test_a_forecast_resumes_bit_for_bit(run, shop):
    words = ["+experiment=forecast", *SHOP, "schedule=constant", "trainer.validate_every=5"]
    whole = run(*words, "trainer.max_steps=20").result["metrics"]
    run(*words, "trainer.max_steps=10")
    assert run("resume=last", "trainer.max_steps=20").result["metrics"] == whole


def forecast(run, project, values, *words, frequency="D", experiment="forecast"):
    """Train on columns of values, and return the run's scores and its forecasts."""
    frame = pd.DataFrame(values)
    frame.assign(t=pd.date_range("2015-01-01", periods=len(frame), freq=frequency)).to_csv(
        project / "y.csv", index=False
    )
    settings = ["data.train=y.csv", "data.target=*", "trainer.max_steps=60", "tracking.enabled=false", *words]
    metrics = run(f"+experiment={experiment}", *settings).result["metrics"]
    run("task=predict", "checkpoint=last", "input=y.csv", "output=next.csv")
    return metrics, pd.read_csv(project / "next.csv").drop(columns="t")


@pytest.mark.parametrize("seed", range(3))
def test_a_model_is_no_worse_on_validation_than_either_baseline(run, project, seed):
    walk = 100 + np.random.default_rng(seed).normal(size=90).cumsum()
    walk[-14:] = walk[-15] - (walk[-15] - walk[0]) * np.linspace(0, 0.5, 14)  # the trend turns
    metrics, _ = forecast(run, project, {"y": walk}, "data.horizon=4", frequency="MS")
    assert metrics["valid/mae"] <= 1.00001 * min(metrics["valid/naive/mae"], metrics["valid/seasonal_naive/mae"])


def test_a_short_series_keeps_its_whole_season(run, project):
    year = np.random.default_rng(0).uniform(50, 150, 12)
    _, found = forecast(run, project, {"y": np.tile(year, 3)}, frequency="MS")
    np.testing.assert_allclose(found.y, year, rtol=1e-3)


def test_only_a_series_that_is_never_negative_has_a_floor(run, project):
    values = {"stock": np.arange(59.0, -1, -1), "balance": np.arange(55.0, -5, -1)}
    _, found = forecast(run, project, values, "data.horizon=5")
    assert (found.stock == 0).all() and (found.balance < -4).all()
    run("task=predict", "checkpoint=last", "input=y.csv", "output=next.csv", "data.floor=null")
    assert (pd.read_csv(project / "next.csv").stock < 0).all()


@pytest.mark.parametrize("experiment", ["forecast", "forecast_intervals"])
def test_intermittent_forecasts_add_up_to_the_demand(run, project, experiment):
    random = np.random.default_rng(0)
    demand = (random.random((200, 12)) < 0.15) * random.integers(1, 20, (200, 12))
    parts = {f"part{at}": each for at, each in enumerate(demand.T)}
    _, found = forecast(run, project, parts, "data.horizon=7", "trainer.max_steps=150", experiment=experiment)
    assert found.to_numpy().min() >= 0
    assert found[list(parts)].to_numpy().mean() == pytest.approx(demand.mean(), rel=0.15)


def test_holidays_are_learnt_from_their_country(run, project):
    import holidays

    days = pd.date_range("2015-01-01", "2017-12-28")
    is_holiday = np.isin(days.date, list(holidays.France(years=range(2015, 2018))))
    sold = (100 + np.random.default_rng(0).normal(0, 4, len(days))) * np.where(is_holiday, 0.5, 1)
    _, found = forecast(run, project, {"y": sold}, "data.horizon=7", "data.holidays=FR", "trainer.max_steps=150")
    assert found.y[3] < 70 and found.y.drop(3).min() > 90  # 1 January


def test_intervals_are_calibrated_and_an_export_gives_the_files_units(run, project):
    runtime = pytest.importorskip("onnxruntime")
    import treadle

    walks = 1e9 + np.random.default_rng(0).standard_t(3, size=(120, 250)).cumsum(0)
    values = {f"y{at}": each for at, each in enumerate(walks.T)}
    metrics, found = forecast(
        run, project, values, "data.horizon=6", "trainer.members=2", experiment="forecast_intervals"
    )
    assert metrics["valid/coverage"] == pytest.approx(0.8, abs=0.03) and 0.75 < metrics["test/coverage"] < 0.85
    run("task=export", "checkpoint=last", "output=model.onnx")
    inputs = treadle.load("last").onnx_inputs(project / "y.csv")
    point, bounds = runtime.InferenceSession(project / "model.onnx").run(["loss.prediction", "loss.quantiles"], inputs)
    np.testing.assert_allclose(point[..., 0].T, found[list(values)], rtol=0, atol=0.01)
    np.testing.assert_allclose(bounds[..., 2].T, found[[f"{name}_q90" for name in values]], rtol=0, atol=0.01)


def test_the_residuals_are_of_every_step_ahead(loaded_windows):
    from runner.inference.metrics.base import Scored, Target
    from runner.inference.reviews.forecast_review import ForecastReview

    windows = loaded_windows
    review = ForecastReview(Target("numbers", windows.spec.shapes["future"], windows))
    places = np.arange(windows.count * 7)
    review.add(Scored(places, places[:, None] % 7, np.zeros((len(places), 1))))
    assert set(np.concatenate(review._kept["target"])) == set(range(7))


@pytest.fixture
def loaded_windows(tmp_path):
    """So many that every seventh row would be sampled, which is the horizon."""
    from runner.data.config import DataConfig
    from runner.data.load import load

    pd.DataFrame({"y": np.arange(5200) % 5}).to_csv(tmp_path / "y.csv", index=False)
    config = DataConfig(train=str(tmp_path / "y.csv"), target="y", horizon=7, valid_fraction=0, test_fraction=0)
    return load(config).splits["train"]


def test_calibration_judges_the_correction_by_the_models_own_loss(run, shop):
    """Deals in three days of ten leave the mean no better than the last season by MAE, and far better by MSE."""
    outcome = run("+experiment=forecast", "model=forecast_linear", *SHOP, *SHORT)
    assert int(re.search(r"keeping (\d+)%", outcome.output)[1]) > 40
