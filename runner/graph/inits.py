"""The `init` key: one initialiser for all of a node's matrices, and others for parameters by name."""

import dataclasses
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from ops.base.errors import InputError, suggest
from ops.layers.base import Parameter
from ops.plan.initialisers import Init
from runner.base.options import parse
from runner.graph.specs import Written

INIT_KEYS = [option.name for option in dataclasses.fields(Init)]


def long_form(value: Any) -> Any:
    """`glorot` is `{kind: glorot}`, and a number is a constant."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return {"kind": "constant", "value": value}
    return value if isinstance(value, dict) else {"kind": value}


def read_init(setting: Written, parameters: Mapping[str, Parameter], for_block: bool = False) -> dict[str, Init]:
    """Return initialisers by parameter. A block's `init` reaches all kinds of node, so it may match nothing."""
    entries = dataclasses.replace(setting, value=long_form(setting.value)).entries("init")
    general = {name: entries.pop(name).value for name in INIT_KEYS if name in entries and name not in parameters}
    if for_block and entries:
        raise setting.error("a block's init is one initialiser for all its matrices. Name parameters on their nodes.")
    inits = {}
    if general:
        init = _parse(general, setting.key)
        inits = {name: init for name, parameter in parameters.items() if len(parameter.shape) > 1}
        if not inits and not for_block:
            fix = f"Give init by parameter name: {', '.join(parameters)}." if parameters else "Remove init."
            raise setting.error(f"it has no matrices to initialise. {fix}")
    # A full name beats a pattern, whatever their order.
    for pattern in sorted(entries, key=lambda name: name in parameters):
        entry = entries[pattern]
        names = [name for name in parameters if fnmatchcase(name, pattern)]
        if not names:
            raise entry.error(f"it has no parameter {pattern!r}.{suggest(pattern, [*parameters, *INIT_KEYS])}")
        if entry.value is not None:
            inits |= dict.fromkeys(names, _parse(long_form(entry.value), entry.key))
    return inits


def _parse(value: Any, key: str) -> Init:
    try:
        init: Init = parse(Init, value, key)
    except InputError as error:
        raise InputError(error.message, key if error.key == f"{key}.init" else error.key) from None
    if init.kind != "constant" and init.value:
        raise InputError(f"only a constant has a value. For {init.kind}, set scale.", key)
    if init.kind == "constant" and init.scale != 1:
        raise InputError("a constant has no scale. Set value.", key)
    return init
