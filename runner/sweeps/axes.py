"""The keys that a sweep varies, between Treadle's spelling and the one that Hydra's sweepers read and write."""

import itertools
import json
import math
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override

from ops.base.errors import InputError
from runner.base.secrets import scrub
from runner.config.arguments import Argument, quote
from runner.config.command import CommandLine
from runner.config.hydra_state import hydra_errors

MAX_JOBS = 10_000
REPEATS = ("seed", "data.fold")  # jobs that differ only in these are repeats of one configuration


def parameter_words(params: dict[str, Any], prefix: str = "") -> list[str]:
    """Write hydra.sweeper.params as overrides, as if they had been typed."""
    words = []
    for key, values in params.items():
        if isinstance(values, dict):
            words += parameter_words(values, f"{prefix}{key}.")
        else:
            listed = values if isinstance(values, list) else [values]
            words.append(f"{prefix}{key}={','.join(v if isinstance(v, str) else json.dumps(v) for v in listed)}")
    return words


class SweptKeys:
    def __init__(self, command: CommandLine) -> None:
        self._command = command
        self.arguments = [argument for argument in command.arguments if argument.sweep()]
        # Hydra's grammar takes only ASCII in a key, and a node may be named in any script.
        self._by_name = {a.key if a.key.isascii() else f"key{n}": a for n, a in enumerate(self.arguments)}
        self.sweeps = {name: self._read(axis) for name, axis in self._by_name.items()}

    def key_of(self, name: str) -> str:
        """Return the config's key for a name in `sweeps`."""
        return self._by_name[name].key

    def for_sweeper(self) -> list[str]:
        return [f"{name}={str(sweep.input_line).partition('=')[2]}" for name, sweep in self.sweeps.items()]

    def differences(self, words: Sequence[str]) -> list[Argument]:
        """Return one job's values from the overrides that a sweeper proposes, which may have keys of its own."""
        found = {}
        for word in words:
            given = Argument.parse(word)
            axis = self._by_name.get(given.key) or self._command.with_words([word]).arguments[-1]
            argument = axis if given.text is None else axis.with_text(given.text)
            if argument.is_text and given.text and given.text[0] in "'\"":
                text = OverridesParser.create().parse_override(f"key={given.text}").value()
                argument = axis.with_text(f"'{text}'" if axis.with_text(str(text)).sweep() else str(text))
            elif argument.is_text and given.text == "None":  # how a sweeper may write null
                argument = axis.with_text("null")
            found[argument.key] = argument
        order = [axis.key for axis in self.arguments]
        return sorted(found.values(), key=lambda argument: [*order, argument.key].index(argument.key))

    def samples(self) -> list[list[Argument]]:
        """Return some points of the sweep, with which to check the config before anything starts."""
        columns = [[f"{name}={text}" for text in _first_texts(sweep, 50)] for name, sweep in self.sweeps.items()]
        return [self.differences(words) for words in itertools.islice(itertools.product(*columns), 50)]

    def check_grid(self) -> None:
        for name, sweep in self.sweeps.items():
            if not sweep.is_discrete_sweep():
                fix = "For an interval, add hydra/sweeper=optuna."
                raise InputError(f"{self._by_name[name].origin}: a grid needs a list of values. {fix}")
        if math.prod(len(_first_texts(sweep, MAX_JOBS + 1)) for sweep in self.sweeps.values()) > MAX_JOBS:
            raise InputError(f"a sweep has from 1 to {MAX_JOBS:,} jobs. Change its values, or search with Optuna.")

    def _read(self, axis: Argument) -> Override:
        sweep = axis.sweep()
        assert sweep is not None
        if isinstance(glob := sweep.value(), Glob):
            if not axis.is_choice:
                raise InputError(f"{axis.origin}: glob() picks among a config group's files, and this is no group.")
            names = glob.filter(self._command.library.options(axis.key.partition("@")[0]))
            with hydra_errors(axis.origin):
                text = f"choice({','.join(map(quote, names))})" if names else "range(0)"
                sweep = OverridesParser.create().parse_override(f"key={text}")
        with hydra_errors(axis.origin):
            if not _first_texts(sweep, 1):
                raise InputError(f"{axis.origin}: that gives no values. A sweep has from 1 to {MAX_JOBS:,} jobs.")
        return sweep


def label(differences: list[Argument], repeats: bool = True) -> str:
    shown = (argument for argument in differences if repeats or argument.key not in REPEATS)
    return scrub(" ".join(f"{argument.key.removeprefix('model.nodes.')}={argument.text}" for argument in shown))


def swept(differences: list[Argument]) -> dict[str, str]:
    return scrub({argument.key: str(argument.text) for argument in differences})


def _first_texts(sweep: Override, count: int) -> list[str]:
    if not sweep.is_interval_sweep():
        return list(itertools.islice(sweep.sweep_string_iterator(), count))
    interval: Any = sweep.value()
    middle = (interval.start + interval.end) / 2
    return [str(int(middle) if isinstance(interval.start, int) else middle)]
