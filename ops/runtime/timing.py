"""How well a piece of work keeps the threads busy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ops.runtime import dispatch
from ops.runtime.binding import Binding
from ops.runtime.pool import pool_of


class ThreadUse(NamedTuple):
    """Shares of the whole time."""

    serial: float  # one thread works, in Python or on a call too small to split
    waiting: float  # in a split call, the mean thread has finished its part or has yet to start it


def thread_use(threads: int, work: Callable[[], object]) -> ThreadUse:
    mailboxes, now = pool_of(threads).mailboxes, np.zeros(1, np.int64)
    read_clock = Binding(dispatch.read_clock, [now])
    mailboxes[0, dispatch.SHARED] = mailboxes[:, dispatch.BUSY] = 0
    mailboxes[0, dispatch.TIMING] = 1
    try:
        read_clock()
        began = now.item()
        work()
        read_clock()
    finally:
        mailboxes[0, dispatch.TIMING] = 0
    whole, shared = max(now.item() - began, 1), mailboxes.item(0, dispatch.SHARED)
    return ThreadUse(1 - shared / whole, max(shared - mailboxes[:, dispatch.BUSY].mean().item(), 0) / whole)
