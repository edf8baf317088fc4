"""Where the splits of a named set come from, when the user gives no training file."""

import importlib.util
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ops.base.errors import InputError, suggest
from runner.base.text import lines, read_text
from runner.data import listops
from runner.data.catalogue import CATALOGUE
from runner.data.config import DataConfig, ListOpsConfig
from runner.data.download import Store
from runner.formats.base import Content
from runner.formats.plain import text_rows

_LISTOPS = {"listops": listops.binary_tree, "listops_nary": listops.nary_tree}
_NOT_PROSE = re.compile(r"([-=*~^+_\"])\1{3}|::=|>>>")  # tables, underlined titles, grammar rules and sessions


@dataclass(frozen=True)
class Source:
    splits: Collection[str]
    open: Callable[[str, list[str]], Path | Content]  # takes a split, and the list that notes go to
    test_fraction: float = 0.0


def open_source(config: DataConfig, data_root: Path | str | None, seed: int) -> Source:
    name = config.source
    if config.train is not None:
        return Source((), lambda split, notes: ())
    if name is None:
        raise InputError(f"data={config.name} reads a file of your own. Name it with data.train=FILE.", "data.train")
    if name == "pydoc":
        return Source(["train"], lambda split, notes: text_rows(_pydoc(), config.unit))
    if name == "digits":
        return Source(["train"], lambda split, notes: _digits(), test_fraction=0.2)
    if name in _LISTOPS:
        sizes = config.listops or ListOpsConfig()
        generated = cache(lambda: listops.generate(sizes, seed))
        splits = [split for split in ("train", "valid", "test") if getattr(sizes, split)]
        return Source(splits, lambda split, notes: listops.rows(generated()[split], _LISTOPS[name]))
    if name not in CATALOGUE:
        hint = suggest(name, [*CATALOGUE, *_LISTOPS, "pydoc", "digits"])
        raise InputError(f"there is no named set {name!r}.{hint}", "data.source")
    files = CATALOGUE[name].splits
    store = Store(name, CATALOGUE[name], data_root, config.mirror)

    def fetch(split: str, notes: list[str]) -> Path:
        paths = [store.get(remote, notes) for remote in files[split]]
        return paths[0]

    return Source(files, fetch)


def _pydoc() -> str:
    try:
        topics = importlib.import_module("pydoc_data.topics").topics
    except ImportError:
        raise InputError("this Python has no pydoc_data, the default text. Give one with data.train=FILE.") from None
    paragraphs = (_prose(paragraph) for name in sorted(topics) for paragraph in topics[name].split("\n\n"))
    # Many topics repeat others word for word, which would put the validation text in the training split.
    return "\n\n".join(dict.fromkeys(filter(None, paragraphs))) + "\n"


def _prose(paragraph: str) -> str:
    """Without its indentation, or empty if it is not prose. A small model loops on rules and runs of spaces."""
    text = "\n".join(" ".join(row.split()) for row in paragraph.strip().splitlines())
    is_sentence = text.rstrip(')]”"').endswith((".", ":", ";", ","))
    return text if is_sentence and not _NOT_PROSE.search(text) else ""


def _digits() -> Content:
    # Importing scikit-learn takes a second and 100 MB, so read its file where it is.
    package = importlib.util.find_spec("sklearn")
    if package is None or package.origin is None:
        raise InputError("data=digits comes with scikit-learn, which is not installed. Run: pip install scikit-learn")
    text = read_text(Path(package.origin).parent / "datasets" / "data" / "digits.csv.gz")
    table = np.loadtxt(lines(text), delimiter=",")
    return {"label": table[:, -1]} | {f"pixel_{index}": column for index, column in enumerate(table[:, :-1].T)}
