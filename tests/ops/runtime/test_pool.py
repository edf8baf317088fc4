import os
import queue
import threading

import numpy as np
import pytest

from ops.runtime import cpu
from ops.runtime.migration import (
    CORE,
    GET_CORE,
    THREAD,
    close_to_moves,
    is_stalled,
    leave_shared_core,
    note_core,
    open_to_moves,
    rescue,
)
from ops.runtime.pool import ThreadPool
from ops.runtime.program import run_once


def test_a_call_that_comes_as_a_worker_gives_up_wakes_it_again():
    pool, serving, leave = ThreadPool(2), queue.Queue(), queue.Queue()
    pool._serve = lambda part: (serving.put(part), leave.get(timeout=30))
    pool.run(lambda: None)
    assert serving.get(timeout=30) == 1
    pool.run(lambda: None)  # the worker has stopped looking, but not yet gone to sleep
    leave.put(None)
    assert serving.get(timeout=30) == 1
    pool._serve = lambda part: None
    leave.put(None)


def move_then_leave(work, boxes, found):
    open_to_moves(boxes, 0)
    open_to_moves(boxes, 1)
    found[0] = is_stalled(boxes, 0, 0)
    found[1] = rescue(boxes, 0, 1)
    found[2] = close_to_moves(boxes, 1)
    found[3] = rescue(boxes, 0, 1)
    boxes[0, THREAD], boxes[1, THREAD] = boxes[1, THREAD], boxes[0, THREAD]
    open_to_moves(boxes, 1)
    boxes[0, CORE] = boxes[1, CORE]
    leave_shared_core(boxes, 1)
    found[4] = note_core(boxes, 1) != boxes[0, CORE]


def test_only_a_stalled_thread_that_allows_it_is_moved_and_none_stays_pinned():
    boxes = ThreadPool(2).mailboxes
    if cpu.INTERPRET or not boxes[0, GET_CORE]:
        pytest.skip("threads are not moved on this system")
    cores = os.sched_getaffinity(0)
    done = threading.Event()
    sleeper = threading.Thread(target=done.wait, args=(60,))
    sleeper.start()

    def attempt():
        boxes[:, THREAD] = threading.get_native_id(), sleeper.native_id
        found = np.zeros(5, np.int64)
        run_once(move_then_leave, 1, boxes, found)
        assert os.sched_getaffinity(0) == os.sched_getaffinity(sleeper.native_id) == cores
        return found.tolist()

    try:  # the system may move a thread too, at any time
        assert any(attempt() == [False, True, True, False, True] for _ in range(20))
    finally:
        done.set()
