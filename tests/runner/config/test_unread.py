"""A setting takes effect, or is refused."""

import re
from pathlib import Path

import pytest

from ops.base.errors import InputError
from runner.base.options import field_types, to_plain
from runner.config.command import open_command
from runner.config.compose import compose
from runner.config.raw import leaves, overlap
from runner.config.schema import COMMON, SHARED, Config, every_option
from runner.tasks import TASKS
from tests.conftest import ROOT
from tests.tiny import EXPERIMENT, TINY, write_tiny

KEYS = [key for key, _ in leaves(to_plain(Config()) | every_option({}, TASKS)) if key != "options"]
CHOSEN = {"isolation"}  # it is set by choosing a file, as in test_refusals


@pytest.fixture
def checked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tiny(tmp_path)

    def check(*words):
        with open_command(list(words), TASKS) as command:
            request = compose(command)
            request.refuse_unread(config := request.config(request.resolved(tmp_path)))
            return config

    return check


def test_every_key_is_read_by_some_code():
    source = "".join(path.read_text() for folder in ("runner", "ops") for path in (ROOT / folder).rglob("*.py"))
    used = set(re.findall(r"\.(\w+)", source))
    in_equations = ("optimizer.options.", "optimizer.checks.", "optimizer.equations.")
    keys = [key for key in KEYS if not key.startswith(in_equations)]
    assert len(keys) > 60 and not [key for key in keys if key.rpartition(".")[2] not in used]


@pytest.mark.parametrize("task", TASKS)
def test_a_task_reads_each_key_or_refuses_it(checked, task):
    read = (*COMMON, *TASKS[task].reads, *field_types(TASKS[task].options))
    with open_command([f"task={task}"], TASKS) as command:
        request = compose(command)
        config = request.config(request.resolved(Path()))
        for key in (key for key in KEYS if key not in CHOSEN and not any(overlap(key, other) for other in read)):
            request.typed = command.with_arguments([]).with_words([f"{key}=1"]).arguments
            with pytest.raises(InputError, match=rf"task={task} doesn't read {key}\. It is for task="):
                request.refuse_unread(config)


@pytest.mark.parametrize("task", TASKS)
def test_what_a_task_says_that_it_reads_is_what_its_file_reads(task):
    source = (ROOT / "runner" / "tasks" / f"{task}.py").read_text()
    used = set(re.findall(r"\bconfig\.(\w+)", source))
    stated = {key.partition(".")[0] for key in TASKS[task].reads}
    assert stated <= SHARED and used & SHARED <= stated | set(COMMON)
    assert stated & {"input", "output", "prompt", "node"} <= used


@pytest.mark.parametrize(
    "words, message",
    [
        (["optimizer=sgd", "optimizer.beta1=0.5"], "optimizer=sgd has no use for optimizer.beta1"),
        (["optimizer={name:sgd,eps:0.1}"], "no use for optimizer.eps"),
        (["schedule=cosine", "schedule.every=2"], "no use for schedule.every"),
        (["+isolation=lstm"], "It is for task=isolate"),
        (["task=graph", "optimizer=sgd"], "It is for task=profile, task=train"),
        (["data=table", "data.text=a", "data.fields.text.column=b"], "short for"),
    ],
)
def test_refusals(checked, words, message):
    with pytest.raises(InputError, match=message):
        checked(*words)


def test_an_idle_option_may_be_unset(checked):
    assert checked(*TINY, "data.folds=3", "data.valid_fraction=null").data.folds == 3


def test_a_file_may_hold_keys_for_other_tasks(checked, tmp_path):
    write_tiny(tmp_path, text=EXPERIMENT + "prompt: The\nlength: 9\ngraph: {depth: 1}")
    assert checked(*TINY).task == "train" and checked(*TINY, "task=sample").options.length == 9
    write_tiny(tmp_path, text=EXPERIMENT + "length: 0")
    with pytest.raises(InputError, match=r"tiny.yaml:13: length must be at least 1"):
        checked(*TINY)


def test_the_command_line_beats_what_stands_for_the_same_thing(checked, tmp_path):
    write_tiny(tmp_path, "table", "data: table\ndata.train: a.csv\ndata.text: title")
    for word in "data.fields.text.column=body", "data.fields={text:{column:body}}", "data.text=body":
        assert checked("+experiment=table", word).data.resolved_fields()["text"].column == "body"
    assert checked(*TINY, "data.source=pydoc").data.train is None
    assert checked(*TINY, "optimizer.name=adamw").optimizer.weight_decay == 0.01
    assert checked("optimizer=adamw", "optimizer.name=adam").optimizer.weight_decay == 0
    assert checked("optimizer.weight_decay=0", "optimizer.name=adamw").optimizer.weight_decay == 0


@pytest.mark.parametrize("name", ["1.10", "1.0", "1e3", "+1", "2024_01", "NULL", "true", "nan", "007"])
def test_a_name_that_looks_like_a_number_keeps_its_spelling(checked, tmp_path, name):
    write_tiny(tmp_path, "table", f"data: table\ndata.fields.label: {{missing: [{name}, -1]}}")
    for words in [], [f"data.fields.label.missing=[{name},-1]"], [f"data.fields.label={{missing:[{name},-1]}}"]:
        assert checked("+experiment=table", *words).data.fields["label"].missing == [name, -1]
