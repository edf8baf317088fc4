"""Prediction beside PyTorch and ONNX Runtime, on one thread. Run: python -m benchmarks.serving --data-root FOLDER

All run the same weights, and their scores are compared before any is timed.
"""

import argparse
import contextlib
import io
import json
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import onnxruntime
import pandas as pd
import torch

import treadle
from benchmarks.peers.serving_with_torch import Table, Tagger
from runner.export.onnx_model import export_onnx

EXAMPLES, CLIENTS = 256, 8
LEAST_SECONDS = 0.2  # of a turn, so that the caches that the one before emptied don't decide it


def table(rows: int) -> pd.DataFrame:
    """Eight columns of numbers and five of classes."""
    rng = np.random.default_rng(0)
    columns = {f"number_{at}": rng.lognormal(0, at / 4 + 0.2, rows).round(3) for at in range(8)}
    columns |= {f"class_{at}": rng.choice([f"c{each}" for each in range(3 + 6 * at)], rows) for at in range(5)}
    return pd.DataFrame(columns | {"label": np.where(columns["number_1"] + rng.normal(size=rows) > 1, "yes", "no")})


def sentences(data_root: Path) -> list[str]:
    lines = (data_root / "ud_english_ewt" / "en_ewt-ud-dev.conllu").read_text(encoding="utf-8").splitlines()
    return [line.removeprefix("# text = ") for line in lines if line.startswith("# text = ")][:EXAMPLES]


def session(path: Path) -> Callable[[dict[str, Any]], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    opened = onnxruntime.InferenceSession(path, options)
    first, names = [opened.get_outputs()[0].name], [each.name for each in opened.get_inputs()]
    return lambda arrays: opened.run(first, {name: arrays[name] for name in names})[0]


def unpadded(model: treadle.Model, arrays: dict[str, Any]) -> list[Any]:
    def cut(values: Any, lengths: Sequence[Any], is_top: bool = False) -> Any:
        if not lengths or (is_top and len(lengths) == 1 and lengths[0].min() == values.shape[1]):
            return values  # nothing is padded
        return [
            cut(run[:count], [each[at][:count] for each in lengths[1:]])
            for at, (run, count) in enumerate(zip(values, lengths[0]))
        ]

    def lengths(level: Any) -> list[Any]:
        return [*lengths(level.parent), arrays[f"{level.name}_lengths"]] if level.parent else []

    return [cut(arrays[name], lengths(shape.level), True) for name, shape in model.inputs.items()]


def seconds(calls: dict[str, tuple[Callable[[Any], Any], Sequence[Any]]], rounds: int) -> dict[str, float]:
    """For each, the median over rounds of the time of one pass. They take turns, and the first round warms up."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds + 1):
        for name, (call, inputs) in calls.items():
            began, passes = time.perf_counter(), 0
            while (taken := time.perf_counter() - began) < LEAST_SECONDS:
                for each in inputs:
                    call(each)
                passes += 1
            times[name].append(taken / passes)
    return {name: median(each[1:]) for name, each in times.items()}


def compare(title: str, model: treadle.Model, peer: Any, examples: list[Any], rounds: int) -> None:
    export_onnx(model, Path("ours.onnx"))
    exports = [session(Path("ours.onnx"))]
    with warnings.catch_warnings(action="ignore"):
        peer.export(model.onnx_inputs(examples[:3]), "theirs.onnx")
    exports.append(session(Path("theirs.onnx")))
    # Sorted by length, so that the peers pad little.
    ordered = sorted(examples, key=len)
    for size in (1, peer.batch):
        batches = [ordered[start : start + size] for start in range(0, len(ordered), size)]
        padded = [model.onnx_inputs(batch) for batch in batches]
        own, tensors = [unpadded(model, each) for each in padded], [peer.tensors(each) for each in padded]
        expected = model(*own[-1])[-1]
        for found in (peer(*tensors[-1]).numpy(), *(export(padded[-1]) for export in exports)):
            np.testing.assert_allclose(found[-1][: len(expected)], expected, atol=1e-4)
        calls: dict[str, Any] = {
            "treadle": (lambda values: model(*values), own),
            "torch": (lambda values: peer(*values), tensors),
            "ours": (exports[0], padded),
            "theirs": (exports[1], padded),
            "records": (model.predict_records, batches),
            "frame": (model.predict, batches),
        }
        each = [taken / len(examples) for taken in seconds(calls, rounds).values()]
        cells = [f"{1e6 * taken:,.0f} µs" if size == 1 else f"{1 / taken:,.0f}/s" for taken in each]
        print(f"| {title} | {size} | {' | '.join(cells)} |", flush=True)
    alone = [json.dumps(model.predict_records([example])) for example in examples]
    with ThreadPoolExecutor(CLIENTS) as clients:
        assert list(clients.map(lambda example: json.dumps(model.predict_records([example])), examples)) == alone


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-root", type=Path, required=True, help="the folder that holds the data sets")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    root, frame = options.data_root.resolve(), table(20_000)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    quick = {"threads": 1, "tracking.enabled": False, "trainer.max_steps": 20}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            tagger = treadle.train("tagger_ud", quick | {"data_root": root}).model
            rows = treadle.train("tabular", quick | {"model": "tabular_small", "trainer.members": 1}, train=frame).model
        print(
            "| Model | Batch | Treadle | PyTorch | ONNX Runtime, Treadle's export | ONNX Runtime, PyTorch's export "
            f"| Raw input, `predict_records` | Raw input, `predict` |\n{'| --- ' * 8}|"
        )
        compare("Tagger", tagger, Tagger(tagger.weights), sentences(root), options.rounds)
        records = frame.drop(columns="label")[: 4 * EXAMPLES].to_dict("records")
        compare("Table", rows, Table(rows.weights), records, options.rounds)
    print(f"\n{CLIENTS} clients at once got the answers that one gets.")


if __name__ == "__main__":
    main()
