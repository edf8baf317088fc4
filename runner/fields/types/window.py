"""The fields of a forecast. `runner/data/series` cuts them from the series, so they parse no cells."""

from dataclasses import dataclass
from typing import Any

from ops.base.errors import InputError
from runner.fields.base import Field, Fields, learned


@dataclass(kw_only=True)
class Window(Field, name="window"):
    framing: dict[str, Any] | None = learned("framing")  # on the target: what training settled about the windows

    def check(self, fields: Fields) -> None:
        raise InputError("a forecast makes its own windows: use +experiment=forecast.", "type")
