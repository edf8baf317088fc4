"""The fields of a forecast. `runner/data/series` cuts them from the series, so they collect no cells."""

from dataclasses import dataclass
from typing import Any

from ops.base.errors import InputError
from runner.fields.base import Field, Fitting


@dataclass(frozen=True)
class Window(Field, name="window"):
    framing: dict[str, Any] | None = None  # on the target: what training settled about the windows

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Field | None:
        raise InputError("a forecast makes its own windows: use +experiment=forecast.", f"data.fields.{name}.type")
