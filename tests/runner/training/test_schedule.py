import pytest

from ops.base.errors import InputError
from runner.training.config import ScheduleConfig, TrainerConfig
from runner.training.progress import Progress
from runner.training.schedule import Course, rate_factor


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"name": "constant", "warmup": 2}, [0.5, 1, 1, 1]),
        ({"name": "linear"}, [1, 0.75, 0.5, 0.25]),
        ({"name": "linear", "warmup": 2, "floor": 0.5}, [0.5, 1, 1, 0.75]),
        ({"name": "cosine"}, [1, 0.853553, 0.5, 0.146447]),
        ({"name": "step", "factor": 0.1}, [1, 1, 0.1, 0.1]),
        ({"name": "step", "every": 2}, [1, 1, 1, 1]),
        ({"name": "exponential", "factor": 0.25, "floor": 0.2}, [1, 0.5, 0.25, 0.2]),
    ],
)
def test_rates_over_two_epochs_of_two_steps(options, expected):
    rates = [rate_factor(ScheduleConfig(**options), Course(4, 4, 2, []), step, step / 2, 0) for step in range(4)]
    assert rates == pytest.approx(expected, abs=1e-6)


def test_plateau_drops_after_each_run_of_stale_validations():
    schedule, progress, rates = ScheduleConfig("plateau", patience=2), Progress(), []
    for score in (3, 3, 2, 2, 2, 2, 2, 1):
        progress.count_validation(score, "loss", schedule)
        rates.append(rate_factor(schedule, Course(1, 1, 1, []), 0, 0, progress.drops))
    assert rates == [1, 1, 1, 1, 0.5, 0.5, 0.25, 0.25]


@pytest.mark.parametrize(("monitor", "best"), [("loss", 1), ("tags/mse", 1), ("span_f1", 3), ("loss/accuracy", 3)])
def test_the_monitor_has_a_direction(monitor, best):
    progress = Progress()
    for score in (2, 3, 1, 2):
        progress.keep_if_best(score, monitor)
    assert progress.best_score == best


@pytest.mark.parametrize(
    ("cls", "key", "value"),
    [
        (TrainerConfig, "accumulate", 0),
        (TrainerConfig, "clip_norm", float("nan")),
        (ScheduleConfig, "factor", 2.0),
        (ScheduleConfig, "warmup", -1),
    ],
)
def test_a_bad_option_is_named(cls, key, value):
    with pytest.raises(InputError) as caught:
        cls(**{key: value})
    assert caught.value.key == key
