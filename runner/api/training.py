"""`treadle.train`."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from ops.runtime.cache import set_compile_listener
from runner.api.loading import load
from runner.api.run import Run
from runner.api.sources import Data, table_of
from runner.config.arguments import Argument
from runner.jobs.launch import run_job
from runner.store.results import read_curves
from runner.tasks import TASKS

Overrides = Mapping[str, Any] | Iterable[str]
IN_MEMORY = "<DataFrame>"  # in the stored config, so that no later command takes the experiment's own data for it


def train(
    experiment: str | None = None,
    overrides: Overrides | None = None,
    *,
    train: Data | None = None,
    valid: Data | None = None,
    test: Data | None = None,
) -> Run:
    """Does what `run +experiment=EXPERIMENT KEY=VALUE...` does. Each split is a file, a DataFrame or records.

    An interruption saves the run, and is then raised again.
    """
    words, given = words_of(experiment, overrides), {}
    typed = {argument.key: argument.text for argument in map(Argument.parse, words)}
    if typed.get("task", "train") != "train":
        raise InputError("treadle.train only trains. Its run's model can predict, evaluate and sample.", "task")
    for split, data in {"train": train, "valid": valid, "test": test}.items():
        if data is None:
            continue
        if f"data.{split}" in typed:
            raise InputError(f"give {split}= or the override data.{split}, not both.")
        if not isinstance(source := table_of(data), Path):
            given[split] = source
        words.append(f"data.{split}={IN_MEMORY if split in given else source}")
    try:
        job, result = run_job(words, TASKS, given)
    finally:
        set_compile_listener(None)
    if result.status == "interrupted":
        raise KeyboardInterrupt
    model = load(job.folder, job.config.plugins)
    return Run(job.folder, result.metrics, model, read_curves(job.folder), result.steps, result.run_id)


def words_of(experiment: str | None, overrides: Overrides | None) -> list[str]:
    if isinstance(overrides, Mapping):
        overrides = [f"{key}={_spelt(value)}" for key, value in overrides.items()]
    chosen = [f"+experiment={experiment}"] if experiment else []
    return [*chosen, *([overrides] if isinstance(overrides, str) else overrides or ())]


def _spelt(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return str(value)
    return json.dumps(
        value, ensure_ascii=False, default=lambda each: each.tolist() if hasattr(each, "tolist") else str(each)
    )
