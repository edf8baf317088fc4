"""Lets threads share loaded models. A network has one set of buffers, and the parts of a model share its weights."""

import functools
import os
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
T = TypeVar("T")

# One for all models, which costs little: their kernels take turns on one pool of threads anyway.
_LOCK = threading.RLock()
# A fork waits for the call in progress, so that the child gets no half-written buffer and no lock that is held.
os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)


def with_model_lock(function: Callable[Arguments, T]) -> Callable[Arguments, T]:
    @functools.wraps(function)
    def locked(*arguments: Arguments.args, **named: Arguments.kwargs) -> T:
        with _LOCK:
            return function(*arguments, **named)

    return locked
