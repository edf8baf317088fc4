"""`run --help`, and `run` alone. These import nothing heavy, so that they answer at once."""

import re
import textwrap
from pathlib import Path

from ops.base.errors import InputError
from runner.base.paths import SHIPPED, command_line, group_folders, list_configs
from runner.base.text import read_text
from runner.tasks import TASKS, help_of

WELCOME = """\
Treadle trains neural networks on sequences, trees and tables, from YAML. Try:

  run +experiment=lstm_char                        train a character model; needs no download
  run task=sample checkpoint=last prompt="The "    continue a prompt with it
  run task=ui                                      see its curves
  run task=init                                    write a project of your own to start from
  run --help                                       all tasks, experiments and common overrides"""

OVERRIDES = {
    "checkpoint=RUN": "use a trained model; RUN is an output folder, an MLflow run id or `last`",
    "resume=RUN": "continue training; with -m, continue a sweep",
    "data=NAME data_root=DIR": "a named data set, looked for under DIR",
    "data.train=FILE": "your own data; also data.valid=, data.test=, data.text=COLUMN, data.label=COLUMN",
    "batching=NAME": "also batching.size=, and batching.steps= for stateful",
    "model.nodes.PATH.OPTION=": "as in model.nodes.rnn.size=512, or model.nodes.rnn.cell=gru",
    "trainer.epochs=": "also trainer.max_steps=, optimizer.lr=, seed=, threads=",
    "input=FILE output=FILE": "for predict; output also for sample, graph and export",
    "prompt=TEXT": "for sample; also prompt_file=, length=, temperature=, top_k=",
    "node=PATH": "for isolate; also +isolation=NAME, isolation_file=FILE",
    "plugins=[FILE.py]": "your own ops and readers",
    "tracking.uri=URI": "the MLflow store; tracking.enabled=false logs nothing",
    "hydra.run.dir=DIR": "the output folder; hydra.sweep.dir= for a sweep",
}
LEADING = (
    "tabular",
    "forecast",
    "classify_text",
    "long_table",
    "finetune_text",
    "pretrained",
    "embed_text",
    "lstm_char",
)
BY_NODE = ("cell", "block")  # a node names these
UNLISTED = {"experiment", "isolation"}
FLAGS = {
    "-m, --multirun": "sweep, as in -m optimizer.lr=1e-3,3e-3 seed=1,2 hydra/launcher=joblib",
    "-c, --cfg job|hydra|all": "print the config, with every default, and stop; also --resolve, --package KEY",
    "-i, --info [PART]": "Hydra's account of its defaults, defaults-tree, searchpath, plugins or config",
    "--config-dir DIR": "look there for config files first; --config-name NAME picks the primary one",
    "-sc install=bash": 'shell completion, as in eval "$(run -sc install=bash)"; also zsh and fish',
    "--version": "print the version",
}


def welcome() -> str:
    return WELCOME.replace("  run ", f"  {command_line()} ")


def help_text(words: list[str]) -> str:
    if named := [name for name in TASKS if f"task={name}" in words]:
        return f"Usage: run task={named[0]} [KEY=VALUE ...]\n\n{help_of(named[0])}"
    files = list_configs("experiment")
    experiments = {name: _description(files[name]) for name in sorted(files, key=lambda name: _rank(name, files[name]))}
    names = sorted({path.name for folder in group_folders("") for path in folder.glob("[!._]*/")} - UNLISTED)
    groups = {f"{g}{':' if g in BY_NODE else '='}": ", ".join(list_configs(g)) for g in names if list_configs(g)}
    sections = {
        "Tasks (task=NAME; with --help, its keys)": {name: help_of(name).partition("\n")[0] for name in TASKS},
        "Experiments (+experiment=NAME; yours go in ./experiments or ./conf/experiment)": experiments,
        "Groups (yours go in ./conf/GROUP)": groups,
        "Common overrides": OVERRIDES,
        "Flags": FLAGS,
    }
    lines = ["Usage: run [+experiment=NAME] [task=NAME] [KEY=VALUE ...] [-m]"]
    for title, rows in sections.items():
        lines += ["", f"{title}:"]
        for name, text in rows.items():
            lines.append(textwrap.fill(f"  {name:<25} {text}", 116, subsequent_indent=" " * 28))
    return "\n".join(lines)


def _rank(name: str, path: Path) -> int:
    """Order experiments: the user's own, those for users' files, the examples, and last the benchmarks."""
    if not path.is_relative_to(SHIPPED / "experiments"):
        return -1
    return LEADING.index(name) if name in LEADING else len(LEADING) + name.startswith("bench_")


def _description(path: Path) -> str:
    """The first comment. The file isn't parsed, so a broken one can't break the help."""
    try:
        lines = read_text(path).split("\n", 4)[:4] if path.stat().st_size < 2**21 else []
    except (OSError, InputError, ImportError):  # a rare encoding needs a package
        return ""
    comments = (line.strip("# ") for line in lines if re.match(r"#(?! *(@package|yaml-language-server))", line))
    return textwrap.shorten("".join(filter(str.isprintable, next(comments, ""))), 88, placeholder=" ...")
