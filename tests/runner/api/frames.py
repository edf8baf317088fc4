"""A small table with a column of each type, and gaps."""

import numpy as np
import pandas as pd

QUICK = {"threads": 1, "tracking.enabled": False, "trainer.epochs": 2}


def churn(count=150):
    rng = np.random.default_rng(0)
    plan, age = rng.choice(["basic", "Pro", "team"], count), rng.integers(18, 80, count)
    frame = pd.DataFrame(
        {
            "age": age,
            "spend": np.where(rng.random(count) < 0.1, np.nan, rng.lognormal(3, 2, count).round(2)),
            "plan": np.where(rng.random(count) < 0.1, None, plan),
            "joined": (np.datetime64("2020-01-01") + rng.integers(0, 900, count)).astype(str),
        }
    )
    return frame.assign(left=np.where((age > 55) | (plan == "basic"), "yes", "no"))
