"""A sequence of numbers or of vectors."""

from dataclasses import dataclass

from runner.fields.numeric import Numeric


@dataclass(frozen=True)
class Numbers(Numeric, name="numbers"):
    options = ("standardize", "scale")
    follows = "steps"
    offers = ("steps",)
    is_sequence = True
