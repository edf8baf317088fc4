"""A kernel together with its arguments, in the form that compiled code calls."""

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from ops.runtime.cache import Kernel, entry_address

ENTRY_TYPE = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 7)


class Binding:
    """Holds the arrays, so that their addresses stay valid."""

    def __init__(self, kernel: Kernel, arguments: Sequence[Any]) -> None:
        if len(arguments) + 1 != kernel.__code__.co_argcount:
            raise TypeError(f"{kernel.__name__} was given {len(arguments)} arguments")
        self.arguments = arguments
        self.entry = entry_address(kernel, kinds_of(arguments))
        self._words = np.array([word for argument in arguments for word in _words(argument)], np.int64)
        self.words = int(self._words.ctypes.data)
        self._function = ENTRY_TYPE(self.entry)

    def __call__(self, start: int = 0, stop: int = 0, part: int = 0) -> None:
        """Run on this thread, without the interpreter lock."""
        if self._function(self.words, start, stop, part, 1, 0, 0):
            raise IndexError("a kernel went out of bounds")


def kinds_of(arguments: Sequence[Any]) -> tuple[str, ...]:
    return tuple(map(_kind, arguments))


def _kind(argument: Any) -> str:
    if isinstance(argument, np.ndarray):
        return f"{argument.dtype.name}:{argument.ndim}"
    return "float64" if isinstance(argument, float) else "int64"


def _words(argument: Any) -> Sequence[int]:
    if isinstance(argument, np.ndarray):  # numba's array: two owners, counts, data, shape, strides
        return (0, 0, argument.size, argument.itemsize, argument.ctypes.data, *argument.shape, *argument.strides)
    return struct.unpack("q", struct.pack("d", argument)) if isinstance(argument, float) else (int(argument),)
