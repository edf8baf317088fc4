"""Tiny experiments on generated data, one for each kind of model."""

import numpy as np
import pytest
import yaml

from runner.base.paths import list_configs


def node(op, input, **options):
    return {"op": op, "input": input, **options}


def head(input, target):
    return {
        "drop": node("dropout", input, rate=0.2),
        "logits": node("dense", "drop", size=f"{target}.classes"),
        "loss": node("cross_entropy", "logits", target=target),
    }


def sequence_model(field, target, **options):
    rnn = node("recurrence", "embed", cell="lstm", size=16, **options)
    return {"embed": node("embedding", field, size=8), "rnn": rnn, **head("rnn", target)}


def tagged(random, count):
    """A city is one word, or two after `new`."""
    phrases = [["to O"], ["from O"], ["fly O"], ["rome B-city"], ["new B-city", "york I-city"], ["today B-day"]]
    for _ in range(count):
        lines = [line for at in random.integers(len(phrases), size=random.integers(1, 6)) for line in phrases[at]]
        yield "\n".join([*lines, f"word{random.integers(100)} O"]) + "\n\n"


def tree(random, depth):
    """Each node's label is the largest digit below it."""
    if depth == 0 or random.random() < 0.2:
        digit = random.integers(3)
        return f"({digit} w{digit})"
    left, right = tree(random, depth - 1), tree(random, depth - 1)
    return f"({max(left[1], right[1])} {left} {right})"


FIELDS = {
    "text": {"chars": {"type": "characters", "column": "text"}, "next_char": {"type": "next", "of": "chars"}},
    "words": {"words": {"type": "text", "column": "text"}, "next_word": {"type": "next", "of": "words"}},
    "tags": {
        "words": {"type": "tokens", "column": 1, "word_dropout": 0.5},
        "tags": {"type": "tags", "column": 2, "of": "words"},
    },
    "trees": {
        "tree": {"type": "tree"},
        "words": {"type": "leaves", "of": "tree"},
        "labels": {"type": "node_labels", "of": "tree"},
    },
    "table": {"x": {"type": "number", "column": ["a", "b"]}, "y": {"type": "number"}, "sign": {"type": "class"}},
}
EXPERIMENTS = {
    "text": ("text", "text.txt", "stateful", sequence_model("chars", "next_char")),
    "words": ("text", "text.txt", "stateful", sequence_model("words", "next_word")),
    "tags": ("conll", "tags.txt", "bucketed", sequence_model("words", "tags", direction="both")),
    "trees": (
        "trees",
        "trees.txt",
        "shift_reduce",
        {
            "embed": node("embedding", "words", size=8),
            "compose": node("recursion", ["embed", "tree"], cell="treelstm", size=8),
            **head("compose", "labels"),
        },
    ),
    "table": (
        "csv",
        "table.csv",
        "rows",
        {
            "hidden": node("dense", "x", size=8),
            "logits": node("dense", "hidden", size="sign.classes"),
            "kind": node("cross_entropy", "logits", target="sign"),
            "guess": node("dense", "hidden", size=1),
            "amount": node("mse", "guess", target="y", weight=0.5),
        },
    ),
}


@pytest.fixture
def project(tmp_path):
    """Fills tmp_path with the data and `experiments/`."""
    random = np.random.default_rng(0)
    rows = (f"{a:.3f},{b:.3f},{a - b:.3f},{'up' if a > b else 'down'}\n" for a, b in random.normal(size=(200, 2)))
    files = {
        "text.txt": "one two three four five.\n" * 100,
        "tags.txt": "".join(tagged(random, 100)),
        "trees.txt": "".join(tree(random, 3) + "\n" for _ in range(100)),
        "table.csv": "a,b,y,sign\n" + "".join(rows),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "experiments").mkdir()
    for name, (form, file, strategy, nodes) in EXPERIMENTS.items():
        experiment = {
            "model": {"nodes": nodes},
            "data": {"format": form, "train": file, "fields": FIELDS[name], "valid_fraction": 0.2},
            "batching": {"strategy": strategy, "size": 8} | ({"steps": 16} if strategy == "stateful" else {}),
            "optimizer": {"lr": 0.02},
            "trainer": {"epochs": 3},
            "tracking": {"enabled": False},
        }
        (tmp_path / "experiments" / f"{name}.yaml").write_text(yaml.safe_dump(experiment, sort_keys=False))
    return tmp_path


@pytest.fixture
def run(project, run_cli):
    """Runs in the project on one thread, and checks the exit status."""

    def checked(*args, status=0):
        outcome = run_cli(*([] if any("threads=" in str(arg) for arg in args) else ["threads=1"]), *args)
        assert outcome.status == status and "Traceback" not in outcome.output, outcome.output
        return outcome

    return checked


@pytest.fixture
def logged(monkeypatch):
    """The curves that runs log, as {name: {step: value}}."""
    curves = {}

    def metrics(self, values, step):
        for name, value in values.items():
            curves.setdefault(name, {})[step] = value

    monkeypatch.setattr("runner.tracking.tracker.Tracker.metrics", metrics)
    return curves


@pytest.fixture(params=list_configs("experiment"))
def shipped_experiment(request):
    if request.param == "search_char":
        pytest.importorskip("optuna")
    return request.param
