"""How a run presents itself in the dashboard: its name, and Treadle's paragraphs in its Description.

A name leads with what differs, since the runs table shows only its first twenty letters. The Description is Markdown,
and the user writes in it too. The dashboard cuts tags short, but shows it whole. A block of code would not wrap, so
commands are inline.
"""

import re
import shlex
from collections.abc import Mapping, Sequence

LONGEST = 8000  # MLflow's limit
LONGEST_CAUSE = 1500
# Where a run was made and logged, rather than what it is.
INCIDENTAL = ("hydra", "tracking", "task", "experiment", "name", "threads", "plugins", "data_root", "resume")
MOST_PARTS = 4
LONGEST_PART = 48


def code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {' '.join(text.splitlines())} {fence}"


def plain(text: str) -> str:
    """Escape text so that Markdown shows it as it is."""
    return re.sub(r"[^\w ,;'\"=/.-]|_|^\W", lambda mark: f"&#{ord(mark[0])};", " ".join(text.split()))


def outcome(status: str, cause: str | None, resume: str | None, scores: str | None, diagnosis: str | None) -> str:
    """Write the Description's opening: how the run ended, why it may not have learnt, and the kept model's scores."""
    paragraphs = []
    if status in ("failed", "diverged", "pruned") and cause:
        paragraphs.append(f"**{status.capitalize()}:** {plain(cause[:LONGEST_CAUSE])}")
    elif status in ("interrupted", "killed"):
        paragraphs.append(f"**{status.capitalize()}.**" + (f" Continue with: {code(resume)}" if resume else ""))
    if diagnosis and status != "running":
        paragraphs.append(f"**Diagnosis:** {plain(diagnosis[:LONGEST_CAUSE])}")
    if scores and status in ("finished", "diverged"):
        paragraphs.append(f"**The kept model:** {plain(scores[:LONGEST_CAUSE])}")
    return "\n\n".join(paragraphs)


def with_outcome(text: str, old: str, new: str) -> str:
    rest = text.replace(old, "", 1).strip("\n") if old else text
    return _fitting(f"{new}\n\n{rest}".strip("\n"), rest)


def with_paragraph(text: str, paragraph: str) -> str:
    return text if paragraph in text else _fitting(f"{text}\n\n{paragraph}".lstrip("\n"), text)


def _fitting(text: str, otherwise: str) -> str:
    """Return `text` if MLflow can hold it, or else `otherwise`. The user's words are never cut to make room."""
    return text if len(text) <= LONGEST else otherwise


def short_key(key: str) -> str:
    return key.lstrip("+").removeprefix("model.nodes.")


def run_name(base: str, words: Sequence[str], params: Mapping[str, str], earlier: Mapping[str, str], typed: str) -> str:
    """Name a run by how its overrides and parameters differ from the `earlier` run's, whose command was `typed`."""
    own = sorted(filter(is_setting, words), key=lambda word: word.startswith(("trainer.", "data")))
    new = [word for word in own if word.partition("=")[2] and not _has(typed, word)]
    if not new:  # a file has been edited, or an override dropped
        new = [
            f"{key}={value}" for key, value in params.items() if earlier.get(key, value) != value and is_setting(key)
        ]
    settings = [word for word in own if not word.startswith("data.")]  # the table has a column for the data
    parts = list(dict.fromkeys(map(short_key, [*(new if earlier else []), *settings])))[:MOST_PARTS]
    return " ".join([*(part if len(part) <= LONGEST_PART else part[:LONGEST_PART] + "…" for part in parts), base])


def is_setting(word: str) -> bool:
    """Whether a key or an override says what a run is, rather than where it was made or logged."""
    section = word.lstrip("+~").partition("=")[0].replace("/", ".").partition(".")[0]
    return section not in INCIDENTAL and not word.startswith("-")


def _has(command: str, word: str) -> bool:
    return f" {shlex.quote(word)} " in f" {command} "
