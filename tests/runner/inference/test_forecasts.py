import numpy as np
import pandas as pd
import pytest

SHOP = ["data.train=shop.csv", "data.series=store", "data.time=day", "data.target=sold", "data.horizon=7"]
SHOP += ["tracking.enabled=false"]
SHORT = ["trainer.max_steps=150", "data.context=28", "model.nodes.loss.op=mse"]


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
    "model", ["linear", "mlp", *(pytest.param(name, marks=pytest.mark.slow) for name in ("rnn", "transformer"))]
)
def test_each_model_beats_the_baselines(run, shop, model):
    outcome = run("+experiment=forecast", f"model=forecast_{model}", *SHOP, *SHORT)
    metrics = outcome.result["metrics"]
    assert metrics["test/mse"] < 0.9 * metrics["test/seasonal_naive/mse"] < metrics["test/naive/mse"]
    assert "seasonal_naive/smape" in outcome.output


def test_scores_are_in_the_files_units(run, shop):
    words = ["data.split_steps.test=7", "optimizer.lr=0", "trainer.max_steps=1"]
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

    from runner.inference.forecast_review import ForecastReview

    reviews, begin = [], ForecastReview.__init__
    monkeypatch.setattr(ForecastReview, "__init__", lambda self, *rest: reviews.append(self) or begin(self, *rest))
    words = ["data.known=[deal]", "data.static=[floor]", "trainer.max_steps=400", "data.context=28"]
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
