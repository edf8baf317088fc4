"""`KEY=VALUE` words. Text stays text by the declared type of its key; other values follow Hydra's grammar."""

import os
import re
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from ops.base.errors import InputError
from runner.base.options import members, type_at
from runner.base.secrets import scrub
from runner.base.yaml_files import MAX_DEPTH, parse_yaml, scalar
from runner.config.schema import Config

GROUPS = ("model", "data", "batching", "optimizer", "schedule", "isolation")
FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir")
VERBATIM = ("prompt", "data.delimiter")  # quotes, commas and `null` are all just text here
COLUMN_KEYS = ("data.text", "data.label")

_WORD = re.compile(r"(\+{0,2}|~)([^=.+~\s][^=]*)(?:=(.*))?", re.DOTALL)
_SWEEP = re.compile(r"(range|choice|interval|tag|glob|sort|shuffle|int|float)\(.*\)")


@dataclass(frozen=True)
class Argument:
    word: str  # as typed
    key: str
    text: str | None  # None for `~key`, which returns the key to its default

    @classmethod
    def parse(cls, word: str) -> "Argument":
        match = _WORD.fullmatch(word)
        if not match or (match[3] is None and match[1] != "~") or "" in match[2].split("."):
            raise InputError(
                f"{word!r} is not KEY=VALUE. Leave no spaces round the =, and quote a value that holds spaces, "
                'as in prompt="To be". See run --help.'
            )
        if match[2].count(".") > MAX_DEPTH:
            raise InputError(f"a key may have at most {MAX_DEPTH} parts.")
        return cls(word, match[2].strip().lstrip("/"), None if match[1] == "~" else match[3])

    @property
    def origin(self) -> str:
        word = scrub(self.word)
        return f"override {word if len(word) <= 100 else word[:97] + '...'}"

    @property
    def is_hydra(self) -> bool:
        return re.split("[./]", self.key)[0] == "hydra"

    @property
    def is_choice(self) -> bool:
        """Whether it names a file of a config group, rather than giving a value."""
        names_group = self.key in (*GROUPS, "experiment") or self.key.startswith("hydra/")
        return names_group and not (self.text or "").startswith("{")

    @property
    def is_text(self) -> bool:
        if self.key in (*FOLDER_KEYS, "prompt_file", "isolation_file") or self.is_choice:
            return True
        kinds = members(type_at(Config, self.key))
        could_be_list = len(set(kinds) - {str, int, type(None)}) > 0 and (self.text or "").startswith("[")
        return str in kinds and not could_be_list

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
        if override := _hydra_override(text):
            return override.value()
        return parse_yaml(text, self.origin).data

    def sweep(self) -> Override | None:
        """The values, if it reads as several."""
        text = self.text or ""
        if self.key in VERBATIM or self.key == "tracking.uri" or self.is_hydra:
            return None
        if self.is_text and not _SWEEP.fullmatch(text):
            if "," not in text or os.path.exists(text) or text[0] in "'\"":
                return None
            text = ",".join(quote(part.strip()) for part in text.split(","))
        elif "," not in text and not _SWEEP.fullmatch(text):
            return None
        override = _hydra_override(text)
        return override if override and override.is_sweep_override() else None


def parse_arguments(words: list[str]) -> list[Argument]:
    """The last of each key, in order."""
    arguments: dict[str, Argument] = {}
    for argument in map(Argument.parse, words):
        arguments.pop(argument.key, None)
        arguments[argument.key] = argument
    return list(arguments.values())


def quote(text: str) -> str:
    """Text as a value in Hydra's grammar, where a backslash escapes only before a quote."""
    return "'" + re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + ("\\'" if m[2] else ""), text) + "'"


def _hydra_override(text: str) -> Override | None:
    if len(text) > 10_000 or text.count("[") + text.count("{") + text.count("(") > 2 * MAX_DEPTH:
        return None  # Hydra's parser is slow and recursive
    try:
        return OverridesParser.create().parse_override(f"key={text}")
    except HydraException:
        return None
