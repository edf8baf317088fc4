"""Write a small project to start from.

output=FOLDER       by default, this folder. No file is ever replaced
"""

import json
from pathlib import Path

from ops.base.atomic import replacing
from ops.base.errors import InputError
from runner.base.console import say
from runner.config.json_schema import FILE, json_schema
from runner.config.task import Task
from runner.jobs.job import Job
from runner.store.results import Result

FILES = {
    "conf/config.yaml": f"""\
# yaml-language-server: $schema=../{FILE}
# Every run starts from this. A name picks a file in conf/GROUP, or one that Treadle ships.
defaults:
  - _self_
  - model: my_model
  - data: my_data
  - optimizer: adam
  - trainer: default
  - experiment: null

seed: 0
batching: {{size: 32}}
""",
    "conf/model/my_model.yaml": """\
# Predicts the next character. `run task=graph` draws it.
nodes:
  embed:  {op: embedding, input: chars, size: 32}
  rnn:    {op: recurrence, input: embed, cell: lstm, size: 64}
  logits: {op: dense, input: rnn, size: next_char.classes}
  loss:   {op: cross_entropy, input: logits, target: next_char}
""",
    "conf/data/my_data.yaml": """\
# The Python reference, which needs no download. For a text of your own, add `train: FILE`.
defaults: [pydoc]
""",
    "conf/trainer/default.yaml": "epochs: 2\nclip_norm: 5\n",
    "conf/trainer/quick.yaml": "# To see that everything runs: trainer=quick\ndefaults: [default]\nmax_steps: 20\n",
    "conf/experiment/example.yaml": f"""\
# @package _global_
# yaml-language-server: $schema=../../{FILE}
# A wider GRU. `width` is this file's own key: try width=256.
defaults:
  - override /optimizer: adamw

width: 128
model:
  nodes:
    rnn:
      cell: gru
      size: ${{width}}
optimizer:
  lr: 0.005
""",
}
NEXT = """\
  run trainer=quick                         train for a moment
  run experiment=example                    train conf/experiment/example.yaml
  run -m experiment=example width=64,128    compare two widths
  run task=ui                               see the curves"""


def run(job: Job, result: Result) -> None:
    folder = Path(job.config.output or ".").expanduser()
    files = FILES | {FILE: json.dumps(json_schema(job.tasks), indent=1) + "\n"}
    if taken := [str(folder / name) for name in FILES if (folder / name).exists()]:
        raise InputError(f"{taken[0]} exists, and nothing was written. Name a new folder with output=FOLDER.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder.", "output")
    for name, text in files.items():
        with replacing(folder / name) as partial:
            partial.write_text(text, encoding="utf-8")
    say(f"Wrote {', '.join(files)}.\nIn {folder.resolve()}, try:\n{NEXT}")


TASK = Task(run, reads=("output",))
