"""Runs the examples of the README and the manual: each page in order, in a folder of its own, with training cut short.

A block with `title="PATH"` is written to that file. `<!-- not run -->` on the line before a block leaves it out.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from runner.cli.flags import parse_flags
from runner.config.command import open_command
from runner.config.compose import compose
from runner.config.reference import settings_page
from runner.data.named.catalogue import CATALOGUE
from runner.tasks import TASKS
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\n+)?^( *)```(\w*)([^\n]*)\n(.*?)^\2```", re.DOTALL | re.MULTILINE)
STEPS = 3
# Setting up has tests of its own, and these would otherwise install things or run this test again.
SETTING_UP = re.compile(r"(\./check|git clone|cd treadle|pip install|\S*python3? (-m venv|benchmarks/|-m benchmarks))")


def cut_short(words, tracking, request):
    """The overrides that make a command quick, or None for one that never ends."""
    if not words or {"--help", "--cfg", "--info", "--version"} & set(words):
        return []
    texts = dict(word.lstrip("+").partition("=")[::2] for word in words)
    if texts.get("task") == "ui":
        return None
    extra = [] if tracking else ["tracking.enabled=false"]
    if "-m" in words and "resume" in texts:
        return extra
    with open_command(parse_flags(words).words, TASKS) as command:
        composed = compose(command.without_axes())
        config, hydra = composed.config(composed.resolved(Path(), num=0)), composed.hydra.section
    if config.data.source in CATALOGUE and config.data.train is None:
        extra.append(f"data_root={request.getfixturevalue('data_root')}")  # skips, rather than downloads
    if config.task == "train" and not (texts.get("trainer.max_steps") and config.trainer.max_steps <= 20):
        extra.append(f"trainer.max_steps={STEPS * (10 if config.resume else 1)}")
    if "n_jobs" in hydra.launcher:
        extra.append("hydra.launcher.n_jobs=1")
    if "n_trials" in hydra.sweeper:
        extra.append("hydra.sweeper.n_trials=2")
    return extra


def run_bash(script, run):
    """Plain `run` commands stay in this process, which saves a second each."""
    commands = [script] if "<<" in script else script.replace("\\\n", " ").splitlines()
    for command in commands:
        if SETTING_UP.match(command):
            continue
        if re.match(r"(\./)?run\b", command) and "\n" not in command:
            lexer = shlex.shlex(command, posix=True, punctuation_chars="|&;<>")
            lexer.whitespace_split = True
            if not any(set(word) <= set("|&;<>") for word in lexer if word):
                run(command, shlex.split(command, comments=True)[1:])
                continue
        shim = 'run() { python -m runner "$@" tracking.enabled=false; }\n'
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        bash = ["bash", "-eo", "pipefail", "-c", shim + command.replace("./run ", "run ")]
        subprocess.run(bash, env=os.environ | {"PATH": path}, check=True, timeout=300)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, run_cli, tmp_path, request):
    def run(command, words):
        if "optuna" in command or "search_char" in command:
            pytest.importorskip("optuna")
        if (extra := cut_short(words, page.name == "tracking.md", request)) is not None:
            outcome = run_cli(*words, *extra)
            assert outcome.status == 0, f"{command}\n{outcome.output}"

    namespace = {"__name__": "__main__"}
    for skipped, indent, language, info, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        text = re.sub(f"(?m)^{indent}", "", text)
        if skipped:
            continue
        if title := re.search(r'title="([^"]+)"', info):
            (tmp_path / title[1]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title[1]).write_text(text, encoding="utf-8")
        elif language == "bash":
            run_bash(text, run)
        elif language == "python":
            exec(compile(text, str(page), "exec"), namespace)


def anchors_of(page):
    """Return the anchors that GitHub gives a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)$", BLOCK.sub("", page.read_text(encoding="utf-8")))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_a_file_and_a_heading():
    links = [
        (page, page.parent / target if target else page, anchor)
        for page in (*PAGES, ROOT / "CHANGELOG.md")
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text("utf-8")))
    ]
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert links and not broken


def test_the_page_of_settings_is_current_and_explains_every_key():
    page = settings_page(TASKS)
    assert (ROOT / "docs" / "settings.md").read_text(encoding="utf-8") == page
    assert not [row for row in page.splitlines() if row.endswith("|  |")]


if __name__ == "__main__":
    print(settings_page(TASKS), end="")
