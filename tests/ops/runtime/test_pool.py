import queue

from ops.runtime.pool import ThreadPool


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
