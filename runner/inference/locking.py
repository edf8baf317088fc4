"""Lets threads share loaded models. A network has one set of buffers, and the parts of a model share its weights."""

import functools
import os
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
T = TypeVar("T")

# One for all models, which costs little: their kernels take turns on one pool of threads anyway.
_TURN = threading.RLock()
# A fork waits for the call in progress, so that the child gets no half-written buffer and no lock that is held.
os.register_at_fork(before=_TURN.acquire, after_in_parent=_TURN.release, after_in_child=_TURN.release)


def in_turn(function: Callable[Arguments, T]) -> Callable[Arguments, T]:
    @functools.wraps(function)
    def taking_turns(*arguments: Arguments.args, **named: Arguments.kwargs) -> T:
        with _TURN:
            return function(*arguments, **named)

    return taking_turns
