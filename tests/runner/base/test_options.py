from dataclasses import dataclass, field
from typing import Literal

import pytest

from ops.base.errors import InputError
from runner.base.options import parse, to_plain


@dataclass(frozen=True)
class Inner:
    size: int
    mode: Literal["mean", "max"] = "mean"

    def __post_init__(self):
        if self.size < 1:
            raise InputError("too small.", "size")


@dataclass(frozen=True)
class Outer:
    parts: dict[str, Inner] = field(default_factory=dict)
    rate: float | Literal["learned"] = 0.0
    column: str | int | None = None
    weights: list[float] | None = None
    bias: bool = True


def test_plain_data_comes_back_with_every_default():
    value = parse(Outer, {"parts": {"a": {"size": 1e3}}, "rate": 1, "column": "7", "bias": "no"})
    assert value == Outer({"a": Inner(1000)}, 1.0, "7", None, False)
    assert parse(Outer, to_plain(value)) == value
    assert parse(Outer, {"column": 7}).column == 7


@pytest.mark.parametrize(
    "raw, key, words",
    [
        ({"prats": {}}, "top.prats", "Did you mean 'parts'"),
        ({"parts": {"a": {}}}, "top.parts.a", "size is missing"),
        ({"parts": {"a": {"size": 0}}}, "top.parts.a.size", "too small"),
        ({"parts": {"a": {"size": True}}}, "top.parts.a.size", "whole number"),
        ({"parts": {"a": {"size": 2.5}}}, "top.parts.a.size", "whole number"),
        ({"parts": {"a": {"size": 10**30}}}, "top.parts.a.size", "whole number"),
        ({"parts": {"a": {"size": 1, "mode": "maxx"}}}, "top.parts.a.mode", "Did you mean 'max'"),
        ({"rate": float("nan")}, "top.rate", "a number or 'learned'"),
        ({"rate": "0,5"}, "top.rate", "with a point"),
        ({"weights": [1, "x"]}, "top.weights.1", "a number"),
    ],
)
def test_errors_name_the_key(raw, key, words):
    with pytest.raises(InputError, match=words) as caught:
        parse(Outer, raw, "top")
    assert caught.value.key == key
