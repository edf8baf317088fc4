"""Every shipped experiment, crossed with every task. A new experiment joins by existing."""

import json
import re
import shlex
import signal
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import treadle
from runner.export.onnx_check import open_session
from runner.export.serving import example_rows
from runner.store.checkpoint import read_config
from runner.store.folder import RunFolder
from tests.runner.export.test_exports import server_of
from tests.shipped import NAMES, sample_for

QUICK = ("tabular", "lstm_char")  # the others are left to the slow tests
SHORT = ["trainer.max_steps=6", "trainer.checkpoint_every=2", "threads=1", "tracking.enabled=false"]
HINT = re.compile(
    r"(?<![\w.])((?:data|model|trainer|batching|optimizer)\.[^\s=]+)=([^\s,]*[^\s,.])?(?: can make it (\w+))?"
)


@pytest.fixture
def run(run_cli):
    def checked(*words):
        outcome = run_cli(*words)
        assert outcome.status == 0 and "Traceback" not in outcome.output, f"run {shlex.join(words)}\n{outcome.output}"
        return outcome

    return checked


def held_out(outcome):
    return {key: value for key, value in outcome.result["metrics"].items() if key.startswith(("valid/", "test/"))}


def printed_commands(output, file):
    """Return the words of each command that the output suggests, with `file` where one asks for a file."""
    commands = [shlex.split(command) for command in re.findall(r"(?m)(?:^ +|: )(?:\./)?run (\S+=.*)$", output)]
    filled = [[word.replace("=FILE", f"={file}") for word in words] for words in commands]
    return [words for words in filled if file or "input=None" not in words]


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in NAMES]
)
def test_every_task_works_on(name, request, run, run_cli, monkeypatch):
    sample = sample_for(name, request)
    shown = run(*sample.words, "--cfg", "all").output
    if re.search(r"(?m)^    params:\n", shown):
        return check_sweep(sample, run)
    if not re.search(r"(?m)^ +(target: \w|loss:|head: published)", shown.partition("\ndata:")[0]):
        return check_untrained(sample, run)
    trained = run(*sample.words, *SHORT, "hydra.run.dir=whole")
    assert held_out(trained)
    evaluated = run("task=evaluate", "checkpoint=whole", "threads=1")
    assert held_out(evaluated) == pytest.approx(held_out(trained), rel=1e-4, abs=1e-6)
    assert all(
        "baseline" in line for line in evaluated.output.splitlines() if "Warning" in line
    )  # the labels are random
    check_resuming(sample, trained, run, run_cli, monkeypatch)
    check_rerunning(run)
    check_predictions(sample, run, run_cli)
    run("task=graph", "checkpoint=whole", "output=graph.dot")
    check_hints(sample, trained, run)
    commands = printed_commands(trained.output, sample.input)
    assert len(commands) >= 2
    for words in commands:
        run(*words)


def check_resuming(sample, trained, run, run_cli, monkeypatch):
    save = RunFolder.save

    def save_then_stop(folder, checkpoint, *more):
        save(folder, checkpoint, *more)
        if checkpoint.step >= 2:
            monkeypatch.setattr(RunFolder, "save", save)
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(RunFolder, "save", save_then_stop)
    stopped = run_cli(*sample.words, *SHORT, "hydra.run.dir=stopped")
    assert stopped.result["status"] == "interrupted" and stopped.result["steps"] < trained.result["steps"]
    [words] = printed_commands(stopped.output, sample.input)
    assert held_out(run(*words)) == held_out(trained)
    whole, resumed = (load_file(f"{folder}/weights.safetensors") for folder in ("whole", "stopped"))
    assert whole.keys() == resumed.keys()
    for key in whole:
        np.testing.assert_array_equal(resumed[key], whole[key], err_msg=key)


def check_rerunning(run):
    """From the stored graph, and from the model as it was written, which an override of the data brings in."""
    whole = load_file("whole/weights.safetensors")
    for words in ([], [f"data.fold={read_config('whole')['data']['fold']}"]):
        again = load_file(run("rerun=whole", *words).folder / "weights.safetensors")
        np.testing.assert_equal(again, whole)


def predicted(run, *words):
    run("task=predict", "checkpoint=whole", "threads=1", "output=out.jsonl", *words)
    return [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]


def check_predictions(sample, run, run_cli):
    """The task, Python, the server and ONNX Runtime agree."""
    model = treadle.load("whole")
    if sample.input:
        assert predicted(run, f"input={sample.input}") == model.predict_records(Path(sample.input)) != []
    rows = example_rows(model.usual_predictor)
    answers = server_of(model)[0](dataframe_records=rows)
    data = rows[0]["text"] if list(rows[0]) == ["text"] else rows
    assert answers == model.predict_records(data) != []

    pytest.importorskip("onnxruntime")
    exported = run_cli("task=export", "checkpoint=whole", "output=model.onnx")
    if any(node.op.reads_tree() for node in model.graph.nodes.values()):
        assert exported.status == 2 and "tree" in exported.output
        return
    assert exported.status == 0 and "agrees" in exported.output, exported.output
    session = open_session(Path("model.onnx").read_bytes())
    for head in model.usual_predictor.heads:
        if (expected := answers[0].get(f"{head.target}_probability")) is not None:
            outputs = [f"{head.node.path}.{name}" for name in ("probabilities", "prediction")]
            probabilities, classes = session.run(outputs, model.onnx_inputs(data))
            found = np.take_along_axis(probabilities, classes[..., None], -1)  # a threshold may choose the less likely
            np.testing.assert_allclose(found[0, ..., 0], expected, atol=1e-4)


def check_hints(sample, trained, run):
    """Each setting that a note or a warning names is one that the command takes."""
    for key, value, choice in HINT.findall(trained.output.partition("Next:")[0]):
        if (value or choice) and not value.isupper():
            run(*sample.words, f"{key}={value or choice}", "--cfg", "job")


def check_sweep(sample, run):
    """Its jobs are other experiments' runs, so only the sweep's own commands are tried."""
    shown = run(*sample.words, "--cfg", "hydra").output
    fewer = ["hydra.sweeper.n_trials=2"] if "n_trials" in shown else []
    swept = run(*sample.words, *SHORT, "trainer.max_steps=1", "hydra/launcher=basic", *fewer)
    commands = printed_commands(swept.output, sample.input)
    assert commands
    for words in commands:
        run(*words)


def check_untrained(sample, run):
    """A published model as it is, with nothing to train."""
    words = [word for word in sample.words if not word.startswith("data.train")]
    run(*words, "task=predict", f"input={sample.input}", "output=out.jsonl")
    assert len(Path("out.jsonl").read_text().splitlines()) == 80
