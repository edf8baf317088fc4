"""What a user sees of the stored files. make.py records it from the released code, and the tests compare with that."""

import dataclasses
import inspect
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import treadle

HERE = Path(__file__).parent
ROOT = HERE.parents[1]  # of the Treadle under test, since make.py runs in a copy of the release
DEADLINE = 300  # seconds for one process, which may have to compile its kernels
TRAINED = 1e-3  # rounding differs between CPUs, and adds up over steps

# Each model's input for task=predict, in the order of training: `blocks` is cut from `tagger`.
MODELS = {
    "tree": "new.trees",
    "table": "new.csv",
    "regression": "new.csv",
    "tagger": "new.txt",
    "blocks": "new.txt",
    "plugged": "new_reviews.txt",
}
PLUGINS = [HERE / "project" / "my_ops.py", HERE / "project" / "my_reader.py"]
SWEEP = ["-m", "+experiment=table", "seed=0,1"]


def assert_same(found, expected, tolerance=1e-4, at="the result"):
    """Equal but for rounding, and for keys that have been added."""
    if isinstance(expected, dict):
        assert not expected.keys() - found.keys(), at
        for key, value in expected.items():
            assert_same(found[key], value, tolerance, f"{at}[{key!r}]")
    elif isinstance(expected, list):
        assert len(found) == len(expected), at
        for index, value in enumerate(expected):
            assert_same(found[index], value, tolerance, f"{at}[{index}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=tolerance, abs=tolerance / 10), at
    else:
        assert found == expected, at


def plugins_of(name):
    return PLUGINS if name == "plugged" else []


def plugin_arguments(name):
    return [f"plugins={json.dumps([str(file) for file in PLUGINS])}"] if plugins_of(name) else []


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def python(*args):
    """The standard output of a new process that imports the same Treadle as this one."""
    done = subprocess.run(
        [sys.executable, *args], env=environment(), capture_output=True, encoding="utf-8", timeout=DEADLINE
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def environment():
    return os.environ | {"PYTHONPATH": str(ROOT), "MLFLOW_DISABLE_TELEMETRY": "true"}


def run(*args):
    from runner.cli import main

    assert main(list(args)) == 0, args


def result_of(*args):
    run(*args, "hydra.run.dir=job")
    return read_json("job/result.json")


def outcome(result):
    """The part of a result.json that is the same every time."""
    metrics = {key: value for key, value in result["metrics"].items() if key.startswith(("train/", "valid/"))}
    return {"format": result["format"], "status": result["status"], "steps": result["steps"], "metrics": metrics}


def evaluated(name):
    arguments = ["task=evaluate", f"checkpoint=runs/{name}", "tracking.enabled=false", *plugin_arguments(name)]
    run(*arguments, f"hydra.run.dir=evaluated/{name}")
    return read_json(f"evaluated/{name}/result.json")["metrics"]


def predicted(name, file=None):
    output = Path(f"{name}.jsonl")
    arguments = [
        f"checkpoint=runs/{name}",
        f"input={file or MODELS[name]}",
        f"output={output}",
        *plugin_arguments(name),
    ]
    run("task=predict", "tracking.enabled=false", *arguments)
    return [json.loads(line) for line in output.read_text(encoding="utf-8").splitlines()]


def called(name):
    """The model as `treadle.load` shows it, and its output for one example."""
    model = treadle.load(f"runs/{name}", plugins=plugins_of(name))
    words = ["to", "new", "york", "unseen"]
    if name == "tree":
        inputs = {"words": [model.encode("words", ["w0", "w2", "unseen"])], "tree": [treadle.Tree([2, 2, 4, 4, -1])]}
    elif name in ("table", "regression"):
        note = model.encode("note", ["it", "rose", "unseen"])
        inputs = {"x": np.array([[0.5, -1.0]]), "colour": model.encode("colour", ["red"]), "note": [note]}
    elif name == "plugged":
        inputs = {"text": [model.encode("text", ["a", "dull", "unseen"])]}
    else:
        inputs = {"words": [model.encode("words", words)], "chars": [[model.encode("chars", word) for word in words]]}
    [output] = model(**inputs)
    return {
        "nodes": list(model.nodes),
        "inputs": [[key, shape.level.name, list(shape.dims), shape.classes] for key, shape in model.inputs.items()],
        "outputs": list(model.outputs),
        "vocabularies": {key: list(model.vocabulary(key)) for key in inputs if key not in ("x", "tree")},
        "weights": {key: list(model.weights[key].shape) for key in model.weights},
        "output": output.tolist(),
    }


def cut_and_trained():
    model = treadle.load("runs/interrupted")
    ids = model.encode("chars", "one two")
    states = model.cut(end="rnn", weights="freeze")([ids[:-1]])
    head = model.cut(start="rnn", weights="share")
    losses = head.train(states, [ids[1:]], loss="cross_entropy", optimizer="adam", steps=3)
    model.node("rnn").weights["b_f"] = model.weights["rnn.b_f"] + 1
    model.save("edited")
    [scores] = treadle.load("edited")(chars=[ids])
    return {"losses": [float(loss) for loss in losses], "scores": scores[-1].tolist()}


def resumed():
    run("resume=runs/interrupted", "hydra.run.dir=resumed")
    weights = treadle.load("resumed").weights
    return outcome(read_json("resumed/result.json")) | {"weights": {key: weights[key].tolist() for key in weights}}


def synced(name="tree", experiment="tree"):
    """The run that task=sync makes of the stored journal, in a new store."""
    from mlflow import MlflowClient

    uri = f"sqlite:///{Path('store/new.db').absolute()}"
    run("task=sync", f"input=runs/{name}", f"tracking.uri={uri}")
    client = MlflowClient(uri)
    [found] = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    info, data = found.info, found.data

    def files(folder):
        for entry in client.list_artifacts(info.run_id, folder):
            yield from files(entry.path) if entry.is_dir else [entry.path]

    return {
        "run": [info.run_name, info.status, info.start_time, info.end_time],
        "params": data.params,
        "tags": {key: value for key, value in data.tags.items() if key != "treadle.folder"},
        "metrics": {
            key: sorted([point.step, point.value] for point in client.get_metric_history(info.run_id, key))
            for key in data.metrics
        },
        "artifacts": sorted(files(None)),
    }


def unpack_export():
    with tarfile.open("export.tar.xz") as archive:
        archive.extractall(filter="data")


def served(before="", after="", request='{"text": ["a fine film", "dull unseen plot"]}'):
    """The exported model's answers, in a new process that runs `before` first and `after` last."""
    script = f"""
{before}
import json, pathlib, sys
import mlflow.pyfunc
answers = mlflow.pyfunc.load_model("export").predict({request})
{after}
pathlib.Path("answers.json").write_text(json.dumps(answers))
"""
    python("-c", script)
    return read_json("answers.json")


def parameters(function):
    """Each parameter's name, kind and default. Annotations name private modules, so they are left out."""
    return [
        [each.name, each.kind.name, None if each.default is each.empty else stable_repr(each.default)]
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]


def stable_repr(value):
    return "MISSING" if value is dataclasses.MISSING else repr(value)


def signatures():
    """Of all that docs/python-api.md has users call or override."""
    found = {name: getattr(treadle, name) for name in ("load", "option", "Init", "Parameter", "Shape", "Tree")}
    found["InputError"] = treadle.InputError.__init__
    for owner, members in {
        "Model": ["__call__", "node", "encode", "vocabulary", "cut", "train", "save"],
        "NumpyOp": ["infer", "parameters", "forward", "backward", "looks_ahead"],
        "Reader": ["read", "text", "skip"],
    }.items():
        found |= {f"{owner}.{member}": getattr(getattr(treadle, owner), member) for member in members}
    return {name: parameters(function) for name, function in found.items()}
