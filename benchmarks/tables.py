"""Compares +experiment=tabular, untuned, with scikit-learn's HistGradientBoosting, and measures a large table.

python benchmarks/tables.py [TABLE ...] [--seeds 0 1 2]
python benchmarks/tables.py --rows 250000 1000000
"""

import argparse
import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets, ensemble, metrics, model_selection

LABEL = "outcome"
COMMAND = ["+experiment=tabular", f"data.label={LABEL}", "tracking.enabled=false", "threads=1"]


def shipped(load: Callable[..., tuple[pd.DataFrame, pd.Series]]) -> Callable[[int], pd.DataFrame]:
    def make(seed: int) -> pd.DataFrame:
        inputs, label = load(return_X_y=True, as_frame=True)
        return inputs.assign(**{LABEL: label})

    return make


def with_gaps(table: pd.DataFrame, share: float, seed: int) -> pd.DataFrame:
    gaps = np.random.default_rng([seed, 1]).random(table.shape) < share
    return table.mask(gaps & (table.columns != LABEL))


def from_arrays(inputs: np.ndarray, label: np.ndarray, seed: int) -> pd.DataFrame:
    return with_gaps(pd.DataFrame(inputs).add_prefix("x").assign(**{LABEL: label}), 0.1, seed)


def customers(seed: int, rows: int = 5000) -> pd.DataFrame:
    """Skewed numbers, classes with many and few entries, steps and interactions."""
    rng = np.random.default_rng(seed)
    income, age, calls = rng.lognormal(10, 1, rows), rng.integers(18, 90, rows), rng.poisson(1.5, rows)
    plan, town = rng.integers(0, 4, rows), rng.zipf(1.3, rows) % 200
    odds = 0.6 * (10 - np.log(income)) + 1.5 * (calls > 2) + 1.2 * ((age < 30) & (plan == 0)) - 0.4 * plan
    odds += rng.normal(0, 0.6, 200)[town] - 1
    columns = {"income": income.round(2), "age": age, "calls": calls, "noise": rng.normal(size=rows).round(4)}
    table = pd.DataFrame(columns | {"plan": [f"plan {each}" for each in plan], "town": [f"t{each}" for each in town]})
    return with_gaps(table.assign(**{LABEL: (rng.logistic(size=rows) < odds).astype(int)}), 0.1, seed)


def steps(seed: int, rows: int = 10_000) -> pd.DataFrame:
    """Thresholds on a few of many columns, which is what trees are made for."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 20))
    odds = 2 * ((x[:, 0] > 0.5) ^ (x[:, 1] > 0)) + 1.5 * (np.abs(x[:, 2]) < 0.4) + 2 * (x[:, 3] > 1) * (x[:, 4] < 0) - 2
    return from_arrays(x, (rng.logistic(size=rows) < odds).astype(int), seed)


TABLES: dict[str, Callable[[int], pd.DataFrame]] = {
    "breast_cancer": shipped(datasets.load_breast_cancer),
    "wine": shipped(datasets.load_wine),
    "iris": shipped(datasets.load_iris),
    "digits": shipped(datasets.load_digits),
    "diabetes": shipped(datasets.load_diabetes),
    "customers": customers,
    "steps": steps,
    "clusters": lambda seed: from_arrays(
        *datasets.make_classification(5000, 30, n_informative=8, weights=[0.9], flip_y=0.03, random_state=seed), seed
    ),
    "hastie": lambda seed: from_arrays(*datasets.make_hastie_10_2(5000, random_state=seed), seed),
    "friedman": lambda seed: from_arrays(*datasets.make_friedman1(5000, noise=1, random_state=seed), seed),
}


def boosting(train: pd.DataFrame, test: pd.DataFrame, metric: str) -> float:
    inputs, held = train.drop(columns=LABEL), test.drop(columns=LABEL)
    if metric == "r2":
        return ensemble.HistGradientBoostingRegressor(random_state=0).fit(inputs, train[LABEL]).score(held, test[LABEL])
    chances = ensemble.HistGradientBoostingClassifier(random_state=0).fit(inputs, train[LABEL]).predict_proba(held)
    return metrics.roc_auc_score(test[LABEL], chances[:, 1] if chances.shape[1] == 2 else chances, multi_class="ovr")


def treadle(train: pd.DataFrame, test: pd.DataFrame, metric: str, overrides: Sequence[str]) -> float:
    from runner.cli import main

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        train.to_csv("train.csv", index=False)
        test.to_csv("test.csv", index=False)
        with contextlib.redirect_stdout(output := io.StringIO()), contextlib.redirect_stderr(output):
            status = main([*COMMAND, "data.train=train.csv", "data.test=test.csv", "hydra.run.dir=run", *overrides])
        if status:
            raise SystemExit(output.getvalue())
        return json.loads(Path("run/result.json").read_text())["metrics"][f"test/{metric}"]


def compare(names: Sequence[str], seeds: Sequence[int], overrides: Sequence[str]) -> None:
    print("| Table | Rows | Metric | `tabular` | Boosting | Difference |\n| --- | --- | --- | --- | --- | --- |")
    for name in names:
        scores = []
        for seed in seeds:
            table = TABLES[name](seed)
            table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
            metric = "auc" if table[LABEL].nunique() <= 10 else "r2"
            classes = table[LABEL] if metric == "auc" else None
            train, test = model_selection.train_test_split(table, test_size=0.25, random_state=seed, stratify=classes)
            scores.append((treadle(train, test, metric, overrides), boosting(train, test, metric)))
        ours, theirs = np.mean(scores, 0)
        print(f"| {name} | {len(table):,} | {metric} | {ours:.3f} | {theirs:.3f} | {ours - theirs:+.3f} |", flush=True)


def scale(sizes: Sequence[int]) -> None:
    print("| Rows | File, MB | Peak memory, MB | CPU seconds |\n| --- | --- | --- | --- |")
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            # Made in another process, as a child's peak starts from its parent's size.
            subprocess.run([sys.executable, __file__, "--write", str(rows), f"{folder}/a.csv"], check=True)
            command = [sys.executable, "-m", "runner", *COMMAND, "data.train=a.csv", "trainer.epochs=1"]
            child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                raise SystemExit(f"training on {rows:,} rows failed.")
            size, seconds = Path(folder, "a.csv").stat().st_size, usage.ru_utime + usage.ru_stime
            print(f"| {rows:,} | {size >> 20} | {usage.ru_maxrss >> 10} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--set", nargs="+", default=[], help="overrides for the experiment")
    parser.add_argument("--rows", type=int, nargs="+", help="measure one epoch on tables of these sizes")
    parser.add_argument("--write", nargs=2, metavar=("ROWS", "FILE"), help="only write the table of customers")
    options = parser.parse_args()
    if options.write:
        customers(0, int(options.write[0])).to_csv(options.write[1], index=False)
    elif options.rows:
        scale(options.rows)
    else:
        compare(options.tables, options.seeds, options.set)
