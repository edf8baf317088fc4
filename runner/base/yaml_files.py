"""Reads YAML as people save it, within limits, remembering each key's line.

Values are built from the parser's events, so that an alias is counted before it is expanded. Scalars follow
YAML 1.2: `1e-3` is a number, and `no`, `on`, `007` and dates are text. Keys are always text.
"""

import copy
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ops.base.errors import InputError
from runner.base.options import join
from runner.base.paths import shown

MAX_BYTES = 2_000_000
MAX_VALUES = 200_000  # after aliases are expanded
MAX_DEPTH = 50

_WORDS: dict[str, Any] = {"": None, "~": None, "null": None, "true": True, "false": False}
_WORDS |= {".nan": float("nan"), ".inf": float("inf"), "-.inf": float("-inf")}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9_]{0,40}(?<!_))")
_FLOAT = re.compile(r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)")
_LAYOUT_SPACES = re.compile(r"^[ \u00a0]+-?[ \u00a0]*|(?<=:)\u00a0[ \u00a0]*", re.MULTILINE)
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass
class Document:
    data: Any = None
    lines: dict[str, int] = field(default_factory=dict)  # by dotted key


def load_yaml(path: Path | str) -> Any:
    return load_document(path).data


def line_of(path: Path | str, dotted_key: str) -> int | None:
    """The line of the key, or of its nearest ancestor in the file."""
    lines = load_document(path).lines
    while dotted_key and dotted_key not in lines:
        dotted_key = dotted_key.rpartition(".")[0]
    return lines.get(dotted_key)


def load_document(path: Path | str) -> Document:
    from runner.base.text import read_text

    path = Path(path)
    try:
        size = path.stat().st_size
    except OSError as error:
        raise InputError(f"{shown(path)}: can't be read: {error.strerror}.") from None
    if size > MAX_BYTES or len(text := read_text(path) if size else "") > MAX_BYTES:
        raise InputError(
            f"{shown(path)}: a config may hold at most {MAX_BYTES:,} bytes. Keep data in files of its own."
        )
    return parse_yaml(text, shown(path))


def parse_yaml(text: str, source: str) -> Document:
    # Text pasted from a web page is often laid out with no-break spaces, which YAML would make part of the key.
    text = _LAYOUT_SPACES.sub(lambda match: match[0].replace("\u00a0", " "), text)
    try:
        return _Builder(text, source).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, source) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{source}:{line}: holds a control character. Save the file as plain text.") from None


def scalar(text: str) -> Any:
    """What an unquoted word means."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text) and "__" not in text:
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text


def _syntax_error(error: yaml.MarkedYAMLError, text: str, source: str) -> InputError:
    lines = text.split("\n")
    line = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    fix = "Check the indentation and brackets, and put quotes round text that holds ': ', '#', '*', '@' or brackets."
    if re.match(r" *\t", lines[line]):
        fix = "Indent with spaces, not tabs."
    elif lines[line].startswith("```"):
        fix = "Remove the ``` lines, which belong to the page that this was copied from."
    elif "escape" in str(error.problem) or "hexdecimal" in str(error.problem):
        fix = "Put a path with backslashes in single quotes."
    start = f" ({error.context} that starts on line {error.context_mark.line + 1})" if error.context_mark else ""
    return InputError(f"{source}:{line + 1}: not valid YAML: {error.problem}{start}. {fix}")


def _line(event: Any) -> int:
    return event.start_mark.line + 1


class _Builder:
    def __init__(self, text: str, source: str) -> None:
        self.events = yaml.parse(text, Loader=_LOADER)
        self.source = source
        self.lines: dict[str, int] = {}
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # the value, its count of values, and its depth
        self.count = 0
        self.deepest = 0

    def document(self) -> Document:
        data = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self.value(next(self.events), "", 0)
                if value is not None and data is not None:
                    raise self.error(event, "a second document starts here. Remove the '---'.")
                data = data if value is None else value
        return Document(data, self.lines)

    def error(self, event: Any, message: str) -> InputError:
        return InputError(f"{self.source}:{_line(event)}: {message}")

    def grow(self, event: Any, values: int, depth: int) -> None:
        self.count += values
        self.deepest = max(self.deepest, depth)
        if self.count > MAX_VALUES:
            raise self.error(event, f"more than {MAX_VALUES:,} values, with aliases expanded. Use fewer aliases.")
        if depth > MAX_DEPTH:
            raise self.error(event, f"nested more than {MAX_DEPTH} deep. Flatten it.")

    def value(self, event: Any, key: str, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.error(event, f"*{event.anchor} needs a complete &{event.anchor} before it.")
            value, count, height = self.anchors[event.anchor]
            self.grow(event, count, depth + height)
            return copy.deepcopy(value)
        if event.tag and not re.fullmatch(r"tag:yaml.org,2002:(str|int|float|bool|null|seq|map)", event.tag):
            raise self.error(event, f"the tag {event.tag!r} isn't supported. Remove it, or put the value in quotes.")
        count, deepest, self.deepest = self.count, self.deepest, depth
        self.grow(event, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            is_text = event.tag.endswith("str") if event.tag else bool(event.style)
            value = event.value if is_text else scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(key, depth)
        else:
            value = self.mapping(key, depth)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.count - count, self.deepest - depth)
        self.deepest = max(self.deepest, deepest)
        return value

    def sequence(self, key: str, depth: int) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            self.lines[join(key, len(items))] = _line(event)
            items.append(self.value(event, join(key, len(items)), depth + 1))
        return items

    def mapping(self, key: str, depth: int) -> dict[str, Any]:
        items: dict[str, Any] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.error(event, "a key must be a name. Put the text in quotes.")
            inner = join(key, event.value)
            if event.value in items:
                raise self.error(event, f"{event.value!r} is already set on line {self.lines[inner]}. Keep one.")
            self.lines[inner] = _line(event)
            items[event.value] = self.value(next(self.events), inner, depth + 1)
        inherited = items.pop("<<", [])
        merged: dict[str, Any] = {}
        for parent in reversed(inherited if isinstance(inherited, list) else [inherited]):
            if not isinstance(parent, dict):
                raise self.error(event, "'<<' takes a mapping, or a list of them.")
            merged |= parent
        return merged | items


def to_yaml(data: Any) -> str:
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True)
