"""How a network is run: on how many threads, and at what precision."""

from typing import Literal, NamedTuple

from ops.base.errors import InputError
from ops.runtime import cpu

Precision = Literal["float32", "bfloat16", "int8"]
PrecisionSetting = Literal["float32", "bfloat16", "auto", "int8"]


class Compute(NamedTuple):
    threads: int = 1
    precision: Precision = "float32"  # of the operands of multiplies. int8 is only for weights that don't train


def chosen_precision(setting: PrecisionSetting, training: bool) -> Precision:
    """Return what a user's setting means on this processor, for training steps or else for prediction."""
    if setting == "auto":
        return "bfloat16" if training and cpu.gains_from_bfloat16() else "float32"
    if setting == "bfloat16" and not cpu.BFLOAT16:
        raise InputError(
            "precision=bfloat16 needs a processor with AVX-512 BF16, such as AMD Zen 4 or a Xeon from 2020 on, and "
            "this one lacks it. Use precision=float32, or auto.",
            "precision",
        )
    return setting
