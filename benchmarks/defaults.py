"""Scores the untuned experiments on a folder of tasks, beside their rivals. Run: python -m benchmarks.defaults FOLDER

A task is a folder with `train.csv`, `test.csv` and `task.json`, which holds its `kind`, and for a table whether its
label is a `number`. The label's column is `truth`. A signal has the columns `id` and `time`, and a text has `text`.
A rival's figures are read from `rivals.json` beside FOLDER, or else measured: pip install catboost aeon.

With --rows N it times the default training on a generated table of N rows, in place of all that.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics
from threadpoolctl import threadpool_limits

from benchmarks.large_data import write_table

EXPERIMENTS = {
    "tables": ["+experiment=tabular"],
    "signals": ["+experiment=long_table", "data.series=id", "data.time=time"],
    "texts": ["+experiment=classify_text", "data.text=text"],
}
LABEL = "truth"
LEAST_PROBABILITY = 1e-7


@dataclass(frozen=True)
class Task:
    folder: Path
    kind: str
    number: bool = False

    def read(self, split: str) -> pd.DataFrame:
        types = None if self.number else {LABEL: str}
        return pd.read_csv(self.folder / f"{split}.csv", dtype=types, keep_default_na=False, na_values=[""])

    def error(self, labels: Sequence, probabilities: Sequence[dict] = ()) -> float:
        """Return the RMSE or the log loss for a table, and else the error rate."""
        test = self.read("test")
        truth = (test.drop_duplicates("id") if self.kind == "signals" else test)[LABEL]
        if self.number:
            return metrics.root_mean_squared_error(truth, labels)
        if self.kind != "tables":
            return 1 - metrics.accuracy_score(truth, labels)
        given = [row.get(label, 0) for label, row in zip(truth, probabilities, strict=True)]
        return float(-np.log(np.maximum(given, LEAST_PROBABILITY)).mean())


def tasks_in(folder: Path, names: Sequence[str] = ()) -> list[Task]:
    """With `names`, only those that have such a name or kind."""
    described = {path.parent: json.loads(path.read_text()) for path in sorted(folder.resolve().glob("*/task.json"))}
    tasks = [Task(path, each["kind"], each.get("number", False)) for path, each in described.items()]
    chosen = [task for task in tasks if not names or {task.kind, task.folder.name} & set(names)]
    return [task for kind in EXPERIMENTS for task in chosen if task.kind == kind]


def run(folder: str, *words: str) -> float:
    """Run a command in a process of its own, and return its CPU seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "runner", *words, "tracking.enabled=false"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def treadle(task: Task, overrides: Sequence[str] = ()) -> tuple[float, float]:
    """Return the error, and the CPU seconds to train and predict, start-up included. It never sees the answers."""
    with tempfile.TemporaryDirectory() as folder:
        test = pd.read_csv(task.folder / "test.csv", dtype=str, keep_default_na=False)
        test.drop(columns=LABEL).to_csv(Path(folder, "new.csv"), index=False)
        data = [f"data.train='{task.folder / 'train.csv'}'", f"data.label={LABEL}"]
        seconds = run(folder, *EXPERIMENTS[task.kind], *data, "threads=1", *overrides)
        seconds += run(folder, "task=predict", "checkpoint=last", "input=new.csv", "output=out.jsonl", "threads=1")
        records = [json.loads(line) for line in Path(folder, "out.jsonl").read_text().splitlines()]
    if task.kind == "signals":
        by_series = {str(record["id"]): record for record in records}
        records = [by_series[name] for name in test["id"].unique()]
    labels = [record["label"] for record in records]
    return task.error(labels, [record.get("label_probabilities", {}) for record in records]), seconds


def catboost_error(task: Task, train: pd.DataFrame, test: pd.DataFrame) -> float:
    from catboost import CatBoostClassifier, CatBoostRegressor

    classes = list(train.drop(columns=LABEL).select_dtypes(exclude=["number", "bool"]))
    inputs, new = (part.drop(columns=LABEL).fillna(dict.fromkeys(classes, "")) for part in (train, test))
    kind = CatBoostRegressor if task.number else CatBoostClassifier
    model = kind(cat_features=classes, thread_count=1, verbose=False, allow_writing_files=False)
    model.fit(inputs, train[LABEL])
    if task.number:
        return task.error(model.predict(new))
    return task.error([], pd.DataFrame(model.predict_proba(new), columns=model.classes_).to_dict("records"))


def minirocket_error(task: Task, train: pd.DataFrame, test: pd.DataFrame) -> float:
    from aeon.classification.convolution_based import MiniRocketClassifier

    longest = max(part.groupby("id").size().max() for part in (train, test))

    def padded(part: pd.DataFrame) -> np.ndarray:
        series = (rows.drop(columns=["id", "time", LABEL]).to_numpy() for _, rows in part.groupby("id", sort=False))
        return np.stack([np.pad(each, [(0, longest - len(each)), (0, 0)]).T for each in series])

    model = MiniRocketClassifier(random_state=0).fit(padded(train), train.drop_duplicates("id")[LABEL].to_numpy())
    return task.error(model.predict(padded(test)))


def svm_error(task: Task, train: pd.DataFrame, test: pd.DataFrame) -> float:
    from sklearn import pipeline, svm
    from sklearn.feature_extraction.text import TfidfVectorizer

    ranges = {"word": (1, 2), "char_wb": (2, 5)}
    counters = [TfidfVectorizer(analyzer=unit, ngram_range=sizes, sublinear_tf=True) for unit, sizes in ranges.items()]
    model = pipeline.make_pipeline(pipeline.make_union(*counters), svm.LinearSVC())
    return task.error(model.fit(train["text"], train[LABEL]).predict(test["text"]))


RIVALS = {"tables": catboost_error, "signals": minirocket_error, "texts": svm_error}


def rival(task: Task) -> tuple[float, float]:
    """Return the rival's error and CPU seconds."""
    stored = task.folder.parent.parent / "rivals.json"
    known = json.loads(stored.read_text()).get(task.folder.name) if stored.exists() else None
    if known:
        return known["error"], known["cpu_s"]
    began = time.process_time()
    with threadpool_limits(1):
        error = RIVALS[task.kind](task, task.read("train"), task.read("test"))
    return error, time.process_time() - began


def compare(tasks: Sequence[Task], overrides: Sequence[str]) -> None:
    print("| Task | Treadle | Rival | Ratio | Treadle, s | Rival, s |\n| --- | --- | --- | --- | --- | --- |")
    for kind in dict.fromkeys(task.kind for task in tasks):
        rows = []
        for task in (task for task in tasks if task.kind == kind):
            ours, our_seconds = treadle(task, overrides)
            theirs, their_seconds = rival(task)
            rows.append((ours, theirs, our_seconds, their_seconds))
            ratio = f"{ours / theirs:.2f}" if theirs else ""
            times = f"{our_seconds:.0f} | {their_seconds:.0f}"
            print(f"| {task.folder.name} | {ours:.4g} | {theirs:.4g} | {ratio} | {times} |", flush=True)
        ours, theirs, our_seconds, their_seconds = np.array(rows).T
        # An error rate can be 0, so rates are averaged before they are divided.
        overall = np.exp(np.log(ours / theirs).mean()) if kind == "tables" else ours.mean() / theirs.mean()
        print(f"| **All {kind}** | | | **{overall:.2f}** | {our_seconds.sum():.0f} | {their_seconds.sum():.0f} |")


def time_large_table(rows: int, overrides: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_table(Path(folder, "table.csv"), rows)
        began = time.perf_counter()
        seconds = run(folder, *EXPERIMENTS["tables"], "data.train=table.csv", "data.label=churn", *overrides)
        wall = time.perf_counter() - began
        print(f"{rows:,} rows: {wall:.0f} s on {os.cpu_count()} cores, and {seconds:.0f} CPU seconds.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("names", nargs="*", help="tasks or kinds; by default, all")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--set", nargs="+", default=[], help="overrides for the experiments")
    options = parser.parse_args()
    if options.rows:
        time_large_table(options.rows, options.set)
    elif options.folder and (found := tasks_in(options.folder, options.names)):
        compare(found, options.set)
    else:
        parser.error("give a folder that holds tasks, or --rows.")
