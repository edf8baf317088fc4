"""The flags of a command line, which are Hydra's."""

from dataclasses import dataclass, field

from ops.base.errors import InputError, suggest
from runner.base.paths import list_configs
from runner.config.command import CONFIG_DIR, CONFIG_NAME
from runner.tasks import TASKS

SHORT = {"-m": "--multirun", "-r": "--run", "-c": "--cfg", "-p": "--package", "-i": "--info"}
SHORT |= {"-cd": "--config-dir", "-cp": "--config-dir", "--config-path": "--config-dir", "-cn": "--config-name"}
SHORT |= {"-sc": "--shell-completion"}
SWITCHES = ("--multirun", "--run", "--resolve", "--shell-completion")
WITH_VALUE = ("--package", "--config-dir", "--config-name")
# The value of these may be left out, and is then the first.
WITH_CHOICE = {
    "--cfg": ("job", "hydra", "all"),
    "--info": ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath"),
}
KNOWN = ("--help", "--version", *SWITCHES, *WITH_VALUE, *WITH_CHOICE)


@dataclass
class Flags:
    given: dict[str, str] = field(default_factory=dict)  # by long name
    words: list[str] = field(default_factory=list)  # the rest, and the flags that choose config files


def parse_flags(words: list[str]) -> Flags:
    flags = Flags()
    rest = list(words)
    while rest:
        if not (word := rest.pop(0)).startswith("-"):
            if "=" not in word and (word in TASKS or word in list_configs("experiment")):
                raise InputError(f"write {'task' if word in TASKS else '+experiment'}={word}.")
            flags.words.append(word)
            continue
        name, equals, value = word.partition("=")
        if (name := SHORT.get(name, name)) not in KNOWN or (equals and name in SWITCHES):
            hint = f" Write it as {word.lstrip('-')}, with no dashes." if equals else suggest(word, KNOWN)
            raise InputError(f"there is no flag {word}.{hint}")
        if name not in SWITCHES and not equals and rest and rest[0][:1] != "-":
            value = rest.pop(0) if name in WITH_VALUE or "=" not in rest[0] else ""
        if name in WITH_VALUE and not value:
            raise InputError(f"{name} needs a value.")
        if name in WITH_CHOICE and (value := value or WITH_CHOICE[name][0]) not in WITH_CHOICE[name]:
            raise InputError(f"{name} can't show {value!r}.{suggest(value, WITH_CHOICE[name])}")
        flags.given[name] = value
    for name in ("--package", "--resolve"):
        if name in flags.given and "--cfg" not in flags.given:
            raise InputError(f"{name} goes with --cfg.")
    flags.words[:0] = [
        start + flags.given[start[:-1]] for start in (CONFIG_DIR, CONFIG_NAME) if start[:-1] in flags.given
    ]
    return flags
