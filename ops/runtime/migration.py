"""Moves a pool's threads between cores, so that a core which another process shares holds no thread up. Linux only.

The system takes such a core away for milliseconds at a time, far longer than most calls take. So a thread that waits
for one that isn't running moves that one to its own core. An idle worker then moves on to a core that the pool isn't
using. No thread stays pinned, and no result depends on where a part runs.

`boxes` are the mailboxes of `dispatch`, with a row for each thread.
"""

import ctypes
import os
import sys
import time

from ops.base.arrays import Array
from ops.runtime.lanes import address, inline, outline
from ops.runtime.native import call_function, peek, poke, swap_if

# Each thread has its id, the core that it was last seen on, and a lock on its affinity.
THREAD, CORE, LOCK = range(16, 19)
CLOSED, OPEN, MOVING = range(3)
# The first row also has the addresses of these functions of the C library. They are 0 if threads are not to be moved.
FUNCTIONS = ("sched_getcpu", "sched_getaffinity", "sched_setaffinity", "clock_gettime")
GET_CORE, GET_AFFINITY, SET_AFFINITY, GET_TIME = range(19, 23)
# Each thread's scratch: two `timespec`s, and two sets of cores.
EARLIER, LATER = 24, 26
ALLOWED, CHOSEN = 32, 48
SET_WORDS = 16


def enable(boxes: Array) -> None:
    """Allow moves if each thread can have a core, and the threads' clocks are fine enough to show a stall."""
    if sys.platform != "linux" or not 1 < len(boxes) <= len(os.sched_getaffinity(0)):
        return
    if len({time.thread_time_ns() for _ in range(4)}) < 4:
        return
    libc = ctypes.CDLL(None)
    boxes[:, CORE] = -1
    boxes[0, GET_CORE : GET_TIME + 1] = [ctypes.cast(libc[name], ctypes.c_void_p).value for name in FUNCTIONS]


@inline
def note_core(boxes: Array, own: int) -> int:
    core = call_function(boxes[0, GET_CORE], 0, 0, 0)
    if boxes[own, CORE] != core:  # other threads read this cache line
        boxes[own, CORE] = core
    return core


@inline
def open_to_moves(boxes: Array, own: int) -> None:
    if boxes[0, GET_CORE]:
        note_core(boxes, own)
        swap_if(address(boxes, own, LOCK), CLOSED, OPEN)


@inline
def close_to_moves(boxes: Array, own: int) -> bool:
    """Return False while a move is under way. Python must not run then: a child process would inherit one core."""
    lock = address(boxes, own, LOCK)
    return peek(lock) == CLOSED or swap_if(lock, OPEN, CLOSED)


@inline
def is_stalled(boxes: Array, own: int, other: int) -> bool:
    """Return whether another thread's CPU time stands still."""
    clock = ~boxes[other, THREAD] << 3 | 6  # as `pthread_getcpuclockid` makes it
    if call_function(boxes[0, GET_TIME], clock, address(boxes, own, EARLIER), 0):
        return False
    if call_function(boxes[0, GET_TIME], clock, address(boxes, own, LATER), 0):
        return False
    seconds: int = boxes[own, LATER] - boxes[own, EARLIER]
    nanoseconds: int = boxes[own, LATER + 1] - boxes[own, EARLIER + 1]
    return seconds == 0 and nanoseconds == 0


@outline
def move(boxes: Array, own: int, moved: int) -> bool:
    """Move a thread to one of the CHOSEN cores that it is allowed, and then allow it the others again."""
    lock = address(boxes, moved, LOCK)
    if not swap_if(lock, OPEN, MOVING):
        return False
    thread = boxes[moved, THREAD]
    done = False
    if call_function(boxes[0, GET_AFFINITY], thread, 8 * SET_WORDS, address(boxes, own, ALLOWED)) == 0:
        for word in range(SET_WORDS):
            boxes[own, CHOSEN + word] &= boxes[own, ALLOWED + word]
        done = call_function(boxes[0, SET_AFFINITY], thread, 8 * SET_WORDS, address(boxes, own, CHOSEN)) == 0
    if done:
        call_function(boxes[0, SET_AFFINITY], thread, 8 * SET_WORDS, address(boxes, own, ALLOWED))
    poke(lock, OPEN)
    return done


@outline
def rescue(boxes: Array, own: int, other: int) -> bool:
    """If the `other` thread isn't running, move it to this thread's core. Return whether it was moved."""
    if peek(address(boxes, other, LOCK)) != OPEN or not is_stalled(boxes, own, other):
        return False
    core = note_core(boxes, own)
    for word in range(SET_WORDS):
        boxes[own, CHOSEN + word] = 1 << (core & 63) if core >> 6 == word else 0
    if not move(boxes, own, other):
        return False
    boxes[other, CORE] = core
    return True


@outline
def leave_shared_core(boxes: Array, own: int) -> None:
    """If this worker is on the calling thread's core, move it to one that no thread of the pool was last seen on."""
    if not boxes[0, GET_CORE] or note_core(boxes, own) != boxes[0, CORE]:
        return
    for word in range(SET_WORDS):
        boxes[own, CHOSEN + word] = -1
    for thread in range(len(boxes)):
        core = boxes[thread, CORE]
        if 0 <= core < 64 * SET_WORDS:
            boxes[own, CHOSEN + (core >> 6)] &= ~(1 << (core & 63))
    move(boxes, own, own)
