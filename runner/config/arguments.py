"""`KEY=VALUE` words. Text stays text by the declared type of its key; other values follow Hydra's grammar."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from ops.base.errors import InputError
from runner.base.options import members, takes_text, type_at
from runner.base.secrets import scrub
from runner.base.yaml_files import MAX_DEPTH, parse_yaml, scalar

FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir")
VERBATIM = ("prompt", "data.delimiter")  # quotes, commas, `null` and `${` are all just text here
COLUMN_KEYS = ("data.text", "data.label")
TYPES = "data.types."  # the rest of such a key is a column's name, whatever it holds

_WORD = re.compile(r"(\+{0,2}|~)([^=.+~\s][^=]*)(?:=(.*))?", re.DOTALL)
_SWEEP = re.compile(r"(range|choice|interval|tag|glob|sort|shuffle|int|float)\(.*\)")
_QUOTED_OR_ITEM = re.compile(r"""'[^']*'|"[^"]*"|(?<=[\[,:])\s*([-+.\w]+)\s*(?=[,\]}])""")


@dataclass(frozen=True)
class Argument:
    word: str  # as typed
    key: str
    text: str | None  # None for `~key`, which returns the key to its default
    is_choice: bool = False  # whether it names a file of a config group, rather than giving a value
    kind: Any = Any  # the key's declared type

    @classmethod
    def parse(cls, word: str) -> "Argument":
        if word.lstrip("+").startswith(TYPES) and "=" in word:
            key, _, text = word.lstrip("+").rpartition("=")
            return cls(word, key, text)
        match = _WORD.fullmatch(word)
        if not match or (match[3] is None and match[1] != "~") or "" in match[2].split("."):
            raise InputError(
                f"{scrub(word)!r} is not KEY=VALUE. Leave no spaces round the =, and quote a value that holds spaces, "
                'as in prompt="To be". See run --help.'
            )
        if match[2].count(".") > MAX_DEPTH:
            raise InputError(f"a key may have at most {MAX_DEPTH} parts.")
        return cls(word, match[2].strip().lstrip("/"), None if match[1] == "~" else match[3])

    def with_text(self, text: str) -> "Argument":
        return replace(self, word=f"{self.word.removesuffix(f'={self.text}')}={text}", text=text)

    @property
    def origin(self) -> str:
        word = scrub(self.word)
        return f"override {word if len(word) <= 100 else word[:97] + '...'}"

    @property
    def is_hydra(self) -> bool:
        return re.split("[./@]", self.key)[0] == "hydra"

    @property
    def is_text(self) -> bool:
        could_be_list = self.is_choice or set(members(self.kind)) - {str, int, type(None)}
        if could_be_list and (self.text or "").startswith("["):
            return False
        return self.key in FOLDER_KEYS or self.is_choice or str in members(self.kind)

    @property
    def interpolates(self) -> bool:
        """Return whether a `${` in the value starts an interpolation."""
        return self.key not in (*VERBATIM, *COLUMN_KEYS) and not os.path.exists(self.text or "")

    def value(self) -> Any:
        text = self.text
        if text is None or self.key in VERBATIM:
            return text
        if self.is_text:
            if text == "null" and self.key not in COLUMN_KEYS and not os.path.exists(text):
                return None
            if len(text) >= 2 and text[0] == text[-1] and text[0] in "'\"":
                return text[1:-1]  # quoted for Hydra, out of habit
            # Shells leave the ~ after `key.name=` alone.
            return os.path.expanduser(text) if text.startswith("~/") else text
        if self.sweep():
            fix = "Add -m to sweep. A list is written [a,b], and a decimal with a point."
            raise InputError(f"{self.origin}: that is several values. {fix}")
        if not text.startswith(("[", "{", "'", '"')):
            return scalar(text)
        return _names_from(self._read(text), self._read(_quote_items(text)), self.kind)

    def sweep(self) -> Override | None:
        """Return Hydra's parse of the value if it lists several values to sweep over, or else None."""
        text = self.text or ""
        if self.key in VERBATIM or self.key == "tracking.uri" or self.is_hydra:
            return None
        if self.is_text and not _SWEEP.fullmatch(text):
            if "," not in re.sub(r"\$\{.*\}", "", text) or os.path.exists(text) or text[0] in "'\"":
                return None
            text = ",".join(quote(part.strip()) for part in re.split(r",(?![^${]*\})", text))
        elif "," not in text and not _SWEEP.fullmatch(text):
            return None
        elif takes_text(type_at(self.kind, "0")):
            text = _quote_items(text)
        override = hydra_override(text)
        return override if override and override.is_sweep_override() else None

    def _read(self, text: str) -> Any:
        override = hydra_override(text)
        return override.value() if override else parse_yaml(text, self.origin).data


def last_of_each(arguments: Iterable[Argument]) -> list[Argument]:
    by_key: dict[str, Argument] = {}
    for argument in arguments:
        by_key.pop(argument.key, None)
        by_key[argument.key] = argument
    return list(by_key.values())


def quote(text: str) -> str:
    """Quote text as a value in Hydra's grammar, where a backslash escapes only before a quote."""
    return "'" + re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + ("\\'" if m[2] else ""), text) + "'"


def hydra_override(text: str) -> Override | None:
    if len(text) > 10_000 or text.count("[") + text.count("{") + text.count("(") > 2 * MAX_DEPTH:
        return None  # Hydra's parser is slow and recursive
    try:
        return OverridesParser.create().parse_override(f"key={text}")
    except HydraException:
        return None


def _quote_items(text: str) -> str:
    """Quotes the items of lists and mappings that would lose their spelling, such as 1.10, +1 and NULL."""

    def quoted(match: re.Match[str]) -> str:
        word = match[1]
        value = scalar(match[1] or "")
        is_kept = isinstance(value, str) or (type(value) is int and str(value) == word)
        return match[0] if not word or (is_kept and word.lower().lstrip("+-") not in ("nan", "inf")) else f"'{word}'"

    return _QUOTED_OR_ITEM.sub(quoted, text)


def _names_from(value: Any, as_typed: Any, kind: Any) -> Any:
    """`value`, with the items of its twin `as_typed` wherever `kind` declares text."""
    if isinstance(value, dict) and isinstance(as_typed, dict):
        return {
            name: item if item is None else _names_from(item, as_typed.get(name, item), type_at(kind, name))
            for name, item in value.items()
        }
    if isinstance(value, list) and isinstance(as_typed, list):
        return [_names_from(item, twin, type_at(kind, "0")) for item, twin in zip(value, as_typed)]
    return as_typed if takes_text(kind) else value
