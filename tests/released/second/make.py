"""Writes stored/ and expected.json with commit 5ecdc7c. The README one folder up says how to run it."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from tests.released import observing as see
from tests.released.make import LITTER, anonymous, neutralise
from tests.runner.graph.pretrained.tiny_models import write_bert

HERE = Path(__file__).parent
COMMON = ["threads=1", "tracking.enabled=false"]


def sizes(size, *nodes):
    return [f"model.nodes.{node}.size={size}" for node in nodes]


TABLE = ["+experiment=tabular", "data.train=table.csv", "data.test_fraction=0.2", *sizes(6, "numbers", "hidden")]
SERIES = ["data.train=series.csv", "data.series=shop", "data.time=day"]
FORECAST = [*SERIES, "data.target=sold", "data.horizon=3", "data.context=7", *sizes(6, "first", "second")]
SOUNDS = ["data.train=sounds.tsv", "trainer.monitor=loss"]
# By name: the input for task=predict, and the settings.
RUNS = {
    "table": ("new_table.csv", [*TABLE, "data.label=kind"]),
    "continued": ("new_table.csv", ["checkpoint=runs/table"]),
    "number": ("new_table.csv", [*TABLE, "data.label=price"]),
    "long_table": (
        "series.csv",
        ["+experiment=long_table", *SERIES, "data.label=kind", "data.valid_fraction=0.3", *sizes(6, "rnn")],
    ),
    "forecast": ("series.csv", ["+experiment=forecast", *FORECAST, "data.ignore=[kind]"]),
    "intervals": (
        "future.csv",
        ["+experiment=forecast_intervals", *FORECAST, "data.known=[offer]", "data.past=[visits]", "data.static=[kind]"],
    ),
    "text": ("texts.csv", ["+experiment=classify_text", "data.train=texts.csv", *sizes(4, "embed", "rnn")]),
    "subwords": (
        "new_pairs.csv",
        ["+experiment=g2p_transformer", "data=pairs", "data.train=pairs.csv", "trainer.monitor=loss", "beam=2"]
        + [*sizes(8, "letters", "sounds"), "model.nodes.encoder.repeat=1", "model.nodes.decoder.repeat=1"]
        + ["data.fields.source.size=280", "data.fields.target.size=280", "schedule.warmup=0"],
    ),
    "decoder": (
        "words.txt",
        ["+experiment=g2p_lstm", *SOUNDS, *sizes(6, "letters", "encoder", "sounds"), *sizes(12, "decoder")],
    ),
    "ctc": ("words.txt", ["+experiment=g2p_ctc", *SOUNDS, *sizes(6, "letters", "encoder")]),
    "adapter": (
        "texts.csv",
        ["+experiment=finetune_text", "data.train=texts.csv", "model.nodes.encoder.pretrained=bert"]
        + ["model.nodes.encoder.adapter=2", "trainer.min_steps=null", "optimizer.lr=1e-2", "schedule.warmup=0"],
    ),
    "spinn": (
        "sentences.txt",
        ["+experiment=spinn_sst", "data.train=trees.txt", *sizes(6, "embed", "rnn"), "model.nodes.rnn.tracker_size=4"],
    ),
    "mlstm": (
        "sentences.txt",
        ["+experiment=xlstm_char", "data.train=text.txt", *sizes(8, "embed"), "batching.size=2"],
    ),
    "mamba": (
        "sentences.txt",
        ["+experiment=mamba_char", "data.train=text.txt", *sizes(8, "embed"), "batching.size=2"],
    ),
}
LONG = [*TABLE, "data.label=kind", "optimizer=adam", "schedule=cosine", "batching.size=8", "optimizer.lr=1e-4"]
LONG += ["trainer.epochs=60", "trainer.patience=1000", "trainer.checkpoint_every=50"]


def write_data():
    random = np.random.default_rng(0)
    rows = 80
    table = pd.DataFrame(
        {
            "weight": random.normal(70, 9, rows).round(1),
            "price": [f"${price:.2f}" for price in random.uniform(5, 50, rows)],
            "town": random.choice(["Ayr", "Bath", "Cork", ""], rows),
            "code": random.choice(["00501", "02134", "07030"], rows),
            "joined": (pd.Timestamp("2023-01-13") + pd.to_timedelta(random.integers(300, size=rows), "D")).strftime(
                "%d/%m/%Y"
            ),
            "note": [
                " ".join(random.choice(["it", "came", "late", "and", "wet", "fine", "box"], 6)) for _ in range(rows)
            ],
            "kind": random.choice(["keep", "leave"], rows),
        }
    )
    table.loc[::9, "weight"] = np.nan
    pd.concat([table, table[:8]]).to_csv("table.csv", index=False)
    table[10:16].to_csv("new_table.csv", index=False)
    at = np.arange(6 * 43)
    series = pd.DataFrame(
        {
            "shop": [f"shop{each}" for each in at // 43],
            "day": pd.Timestamp("2024-02-01") + pd.to_timedelta(at % 43, "D"),
            "offer": random.choice(["full", "half"], len(at)),
            "visits": random.integers(20, 90, len(at)),
            "kind": np.where(at // 43 % 2, "town", "mall"),
            "sold": (100 * (1 + at // 43) + 9 * (at % 43 % 7) + random.normal(0, 3, len(at))).round(1),
        }
    )
    series[at % 43 < 40].to_csv("series.csv", index=False)
    series.loc[at % 43 >= 40, ["sold", "visits"]] = np.nan
    series.to_csv("future.csv", index=False)
    texts = [" ".join(random.choice(["good", "bad", "film", "new", "york", "to"], 4)) for _ in range(30)]
    pd.DataFrame({"text": texts, "label": ["up" if "good" in each else "down" for each in texts]}).to_csv(
        "texts.csv", index=False
    )
    pd.DataFrame({"source": texts, "target": [each[:8].upper() for each in texts]}).to_csv("pairs.csv", index=False)
    pd.DataFrame({"source": texts[:3]}).to_csv("new_pairs.csv", index=False)
    words = ["".join(random.choice(list("abcde"), 4)) for _ in range(40)]
    Path("sounds.tsv").write_text("".join(f"{word}\t{' '.join(word[:2].upper())}\n" for word in words))
    Path("words.txt").write_text("abca\ndeed\nbad\n")
    Path("sentences.txt").write_text("w0 w2 w1\none two\n")
    for name in ("trees.txt", "text.txt"):
        shutil.copy(see.HERE / "project" / name, name)
    write_bert("bert")


def run(*words):
    see.python("-m", "runner", *COMMON, *words)


def interrupt():
    command = [sys.executable, "-m", "runner", *COMMON, *LONG, "hydra.run.dir=runs/interrupted"]
    with subprocess.Popen(command, env=see.environment()) as process:
        saves = Path("runs/interrupted/checkpoints")
        while not any(int(save.stem[5:]) >= 100 for save in saves.glob("step-*.safetensors")):
            assert process.poll() is None
            time.sleep(0.001)
        process.terminate()
    assert see.read_json("runs/interrupted/result.json")["status"] == "interrupted"


def train():
    interrupt()
    for name, (_, words) in RUNS.items():
        journal = ["tracking.enabled=true"] if name == "table" else []
        see.python(
            "-m",
            "runner",
            *(journal or COMMON[1:]),
            "threads=1",
            *words,
            "trainer.max_steps=40",
            f"hydra.run.dir=runs/{name}",
        )
        if name != "table":
            shutil.rmtree(f"runs/{name}/checkpoints")
    # That commit can't resume this run, so the reference is the same run with no interruption.
    run(*LONG, "hydra.run.dir=whole")
    see.python(
        "-m", "runner", "-m", *COMMON, *RUNS["number"][1], "trainer.max_steps=5", "seed=0,1", "hydra.sweep.dir=sweep"
    )
    for folder in list(Path("sweep").rglob("checkpoints")):
        shutil.rmtree(folder)
    run("task=export", "checkpoint=runs/table", "output=export")
    run("task=export", "checkpoint=runs/table", "output=table.onnx")


def observe():
    from safetensors.numpy import load_file

    return {
        "inputs": {name: file for name, (file, _) in RUNS.items()},
        "predicted": {name: see.predicted(name, file)[:40] for name, (file, _) in RUNS.items()},
        "whole": {
            "metrics": see.read_json("whole/result.json")["metrics"],
            "weights": {key: array.tolist() for key, array in load_file("whole/weights.safetensors").items()},
        },
        "synced": see.synced("table", "tabular"),
        "served": see.served(request="__import__('pandas').read_json('request.json', dtype=False)"),
    }


def main():
    stored = HERE / "stored"
    shutil.rmtree(stored, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_data()
        request = [
            {"weight": 71.5, "price": 9.5, "town": "Ayr", "code": "00501", "joined": "14/02/2023", "note": "wet"}
        ]
        Path("request.json").write_text(json.dumps(request))
        data = [path for path in Path().iterdir() if path.is_file()]
        train()
        for name in ("runs", "sweep", "export"):
            neutralise(Path(name), os.getcwd())
            neutralise(Path(name), str(see.ROOT))
        for name in ("runs", "sweep"):
            shutil.copytree(name, stored / name, ignore=shutil.ignore_patterns(*LITTER))
        for file in (*data, "table.onnx"):
            shutil.copy(file, stored)
        with tarfile.open(stored / "export.tar.xz", "w:xz", preset=9) as archive:
            archive.add("export", filter=anonymous)
        os.chdir(shutil.copytree(stored, "reading"))
        shutil.copytree("../whole", "whole")
        see.unpack_export()
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in observe().items()]
    (HERE / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
