"""Reads YAML as people save it, within limits, remembering each key's line.

Scalars follow YAML 1.2: `1e-3` is a number, and `no`, `on`, `007` and dates are text. Keys are always text.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ops.base.errors import InputError
from runner.base.options import join
from runner.base.paths import shown
from runner.base.text import read_text

MAX_BYTES = 2_000_000
MAX_VALUES = 200_000  # after aliases are expanded
MAX_DEPTH = 50

_WORDS: dict[str, Any] = {"": None, "~": None, "null": None, "true": True, "false": False}
_WORDS |= {".nan": float("nan"), ".inf": float("inf"), "-.inf": float("-inf")}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9_]{0,40}(?<!_))")
_FLOAT = re.compile(r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)")
_LAYOUT_SPACES = re.compile(r"^[ \u00a0]+-?[ \u00a0]*|(?<=:)\u00a0[ \u00a0]*", re.MULTILINE)
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.composer.Composer, yaml.CSafeLoader):  # type: ignore[misc]
    """Leaves unquoted words to `scalar`, in place of PyYAML's rules, which are those of YAML 1.1."""

    yaml_implicit_resolvers = {"<": [(f"{_TAG}merge", re.compile("<<$"))], None: [("word", re.compile(""))]}

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        self.anchors = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        """YAML lets an anchor's name be used again, and PyYAML doesn't."""
        if not self.check_event(yaml.AliasEvent):
            self.anchors.pop(getattr(self.peek_event(), "anchor", ""), None)
        return super().compose_node(parent, index)


@dataclass
class Document:
    data: Any = None
    lines: dict[str, int] = field(default_factory=dict)  # by dotted key
    spellings: dict[str, str] = field(default_factory=dict)  # of the words that were not read as text, by dotted key
    comments: list[str] = field(default_factory=list)  # those before any data


def load_yaml(path: Path | str) -> Any:
    return load_document(path).data


def line_of(path: Path | str, dotted_key: str) -> int | None:
    """Return the line of the key, or of its nearest ancestor in the file."""
    lines = load_document(path).lines
    while dotted_key and dotted_key not in lines:
        dotted_key = dotted_key.rpartition(".")[0]
    return lines.get(dotted_key)


def load_document(path: Path | str) -> Document:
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
    head = re.match(r"([ \t]*(#.*|---)?\n)*", text)
    document = Document(comments=re.findall(r"#+ *(.*)", head[0] if head else ""))
    try:
        _check_limits(text)
        for node in yaml.compose_all(text, _Loader):
            if (data := _plain(node, "", document)) is not None:
                if document.data is not None:
                    line = text.count("\n", 0, text.rfind("---", 0, node.start_mark.index)) + 1
                    raise InputError(f"{source}:{line}: a second document starts here. Remove the '---'.")
                document.data = data
    except _Refusal as error:
        raise InputError(f"{source}:{error}") from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, source) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{source}:{line}: holds a control character. Save the file as plain text.") from None
    return document


def scalar(text: str) -> Any:
    """Return the value of an unquoted word: None, a boolean, a number or the text itself."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text) and "__" not in text:
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text


def to_yaml(data: Any) -> str:
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True)


class _Refusal(Exception):
    def __init__(self, place: Any, message: str) -> None:
        super().__init__(f"{place.start_mark.line + 1}: {message}")


def _check_limits(text: str) -> None:
    """On the parser's events, since PyYAML itself would follow any depth and any number of aliases."""
    count = 0
    anchors: dict[Any, tuple[int, int]] = {}  # for each anchor, its count of values and its height
    opened: list[list[Any]] = []  # for each list or mapping: its anchor, the count before it, and its height so far
    for event in yaml.parse(text, _Loader):
        anchor = getattr(event, "anchor", None)
        before = count
        height = 0
        if isinstance(event, yaml.AliasEvent):
            if anchor not in anchors:
                raise _Refusal(event, f"*{anchor} needs a complete &{anchor} before it.")
            count, height = count + anchors[anchor][0], anchors[anchor][1]
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, height = opened.pop()
        elif isinstance(event, yaml.NodeEvent):
            count += 1
        if count > 2 * MAX_VALUES:  # keys count too
            raise _Refusal(event, f"more than {MAX_VALUES:,} values, with aliases expanded. Use fewer aliases.")
        if len(opened) + height > MAX_DEPTH:
            raise _Refusal(event, f"nested more than {MAX_DEPTH} deep. Flatten it.")
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append([anchor, before, 0])
            continue
        if anchor:
            anchors[anchor] = (count - before, height)
        if opened:
            opened[-1][2] = max(opened[-1][2], height + 1)


def _plain(node: yaml.Node, key: str, document: Document) -> Any:
    if len(document.lines) > MAX_VALUES:
        raise _Refusal(node, f"more than {MAX_VALUES:,} values, with aliases expanded. Keep data in files of its own.")
    if not re.fullmatch(f"word|{_TAG}(str|int|float|bool|null|seq|map|merge)", node.tag):
        raise _Refusal(node, f"the tag {node.tag!r} isn't supported. Remove it, or put the value in quotes.")
    if isinstance(node, yaml.MappingNode):
        return _mapping(node, key, document)
    if isinstance(node, yaml.SequenceNode):
        document.lines |= {join(key, number): item.start_mark.line + 1 for number, item in enumerate(node.value)}
        return [_plain(item, join(key, number), document) for number, item in enumerate(node.value)]
    value = node.value if node.tag == f"{_TAG}str" else scalar(node.value)
    if not isinstance(value, str):
        document.spellings[key] = node.value
    return value


def _mapping(node: yaml.MappingNode, key: str, document: Document) -> dict[str, Any]:
    inherited: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for name, value in sorted(node.value, key=lambda pair: pair[0].value != "<<"):
        if not isinstance(name, yaml.ScalarNode):
            raise _Refusal(name, "a key must be a name. Put the text in quotes.")
        inner = join(key, name.value)
        if name.value == "<<":
            for parent in reversed(value.value if isinstance(value, yaml.SequenceNode) else [value]):
                if not isinstance(parent, yaml.MappingNode):
                    raise _Refusal(name, "'<<' takes a mapping, or a list of them.")
                inherited |= _mapping(parent, key, document)
        elif name.value in own:
            raise _Refusal(name, f"{name.value!r} is already set on line {document.lines[inner]}. Keep one.")
        else:
            document.lines[inner] = name.start_mark.line + 1
            own[name.value] = _plain(value, inner, document)
    return inherited | own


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
