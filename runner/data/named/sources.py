"""Where the splits of a named set come from, when the user gives no training file."""

import importlib
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ops.base.errors import InputError, suggest
from runner.data.config import DataConfig, ListOpsConfig
from runner.data.named import listops
from runner.data.named.catalogue import CATALOGUE
from runner.data.named.download import SetFiles
from runner.formats.base import Content
from runner.formats.plain import text_rows

_LISTOPS = {"listops": listops.binary_tree, "listops_nary": listops.nary_tree}
_NOT_PROSE = re.compile(r"([-=*~^+_\"])\1{3}|::=|>>>")  # tables, underlined titles, grammar rules and sessions


@dataclass(frozen=True)
class NamedSet:
    splits: Collection[str]
    open: Callable[[str, list[str]], Path | Content]  # takes a split, and the list that notes go to
    test_fraction: float = 0.0


def open_source(config: DataConfig, data_root: Path | str | None, seed: int) -> NamedSet:
    name = config.source
    if config.train is not None:
        return NamedSet((), lambda split, notes: ())
    if name is None:
        raise InputError(f"data={config.name} reads a file of your own. Name it with data.train=FILE.", "data.train")
    if name == "pydoc":
        return NamedSet(["train"], lambda split, notes: text_rows(_pydoc(), config.unit))
    if name == "digits":
        return NamedSet(["train"], lambda split, notes: _digits(), test_fraction=0.2)
    if name in _LISTOPS:
        sizes = config.listops or ListOpsConfig()
        generated = cache(lambda: listops.generate(sizes, seed))
        splits = [split for split in ("train", "valid", "test") if getattr(sizes, split)]
        return NamedSet(splits, lambda split, notes: listops.rows(generated()[split], _LISTOPS[name]))
    if name not in CATALOGUE:
        hint = suggest(name, [*CATALOGUE, *_LISTOPS, "pydoc", "digits"])
        raise InputError(f"there is no named set {name!r}.{hint}", "data.source")
    files = CATALOGUE[name].splits
    found = SetFiles(name, CATALOGUE[name], data_root, config.mirror)

    def fetch(split: str, notes: list[str]) -> Path:
        paths = [found.get(remote, notes) for remote in files[split]]
        return paths[0]

    return NamedSet(files, fetch)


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
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    return {"label": labels} | {f"pixel_{index}": column for index, column in enumerate(pixels.T)}
