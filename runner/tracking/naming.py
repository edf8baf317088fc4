"""A run's name leads with what differs, since the runs table shows only its first twenty letters."""

import shlex
from collections.abc import Mapping, Sequence

# Where a run was made and logged, rather than what it is.
INCIDENTAL = ("hydra", "tracking", "task", "experiment", "name", "threads", "plugins", "data_root", "resume")
MOST_PARTS = 4
LONGEST_PART = 48


def short_key(key: str) -> str:
    return key.lstrip("+").removeprefix("model.nodes.")


def run_name(base: str, words: Sequence[str], params: Mapping[str, str], earlier: Mapping[str, str], typed: str) -> str:
    """`words` and `params` are this run's. `earlier` and `typed` are the parameters and command of the one before."""
    own = sorted(filter(is_telling, words), key=lambda word: word.startswith(("trainer.", "data")))
    new = [word for word in own if word.partition("=")[2] and not _has(typed, word)]
    if not new:  # a file has been edited, or an override dropped
        new = [
            f"{key}={value}" for key, value in params.items() if earlier.get(key, value) != value and is_telling(key)
        ]
    settings = [word for word in own if not word.startswith("data.")]  # the table has a column for the data
    parts = list(dict.fromkeys(map(short_key, [*(new if earlier else []), *settings])))[:MOST_PARTS]
    return " ".join([*(part if len(part) <= LONGEST_PART else part[:LONGEST_PART] + "…" for part in parts), base])


def is_telling(word: str) -> bool:
    section = word.lstrip("+~").partition("=")[0].replace("/", ".").partition(".")[0]
    return section not in INCIDENTAL and not word.startswith("-")


def _has(command: str, word: str) -> bool:
    return f" {shlex.quote(word)} " in f" {command} "
