import time

import numpy as np
import pytest

from ops.runtime.dispatch import GRAIN
from ops.runtime.lanes import share
from ops.runtime.program import AsyncUpdate, Call, Chain, Program, finish, span


def sign_rows(work, visits, slots):
    for row in share(work):
        visits[row] += 1
        slots[row] = work.slot


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
def test_a_parallel_group_does_each_row_once_and_spreads_small_calls_over_all_threads(threads):
    sizes = [0, 1, 7, 40, *[8] * 9]  # four rows pay for a thread
    tables = [np.zeros((2, 40), np.int64) for _ in sizes]
    calls = [
        Call(sign_rows, span(rows), tuple(table), GRAIN // 4, parallel_group="a") for rows, table in zip(sizes, tables)
    ]
    Program(calls, threads).run()
    assert [visits.tolist() for visits, _ in tables] == [[1] * rows + [0] * (40 - rows) for rows in sizes]
    assert {slot for _, slots in tables[4:] for slot in slots[:8]} == set(range(threads))


def double_rows(work, visits):
    for row in share(work):
        visits[row] *= 2


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
def test_an_updates_blocks_are_done_once_and_in_order_before_whatever_runs_next(threads):
    sizes, seen = [0, 1, 7, 40, 1000, 33], []
    tables, spans = [np.zeros((2, 1000), np.int64) for _ in sizes], list(map(span, sizes))
    chains = [
        Chain([Call(sign_rows, rows, tuple(table), GRAIN), Call(double_rows, rows, [table[0]], 0)], block=8)
        for rows, table in zip(spans, tables)
    ]
    last = Call(double_rows, spans[4], [tables[4][0]], 0)
    looking = Program([lambda: seen.append([visits.sum() for visits, _ in tables])], threads)
    program = Program([AsyncUpdate(chains), last], threads)
    for _ in range(50):
        program.run()
        looking.run()
        for table in tables:
            table[...] = 0
    assert seen == [[0, 2, 14, 80, 4000, 66]] * 50


def test_the_workers_do_all_the_update_while_the_caller_is_away():
    visits, slots = np.zeros((2, 64), np.int64)
    Program([AsyncUpdate([Chain([Call(sign_rows, span(64), (visits, slots), GRAIN)], block=4)])], 2).run()
    deadline = time.monotonic() + 60
    while not slots.all() and time.monotonic() < deadline:
        time.sleep(0.001)
    finish(2)
    assert visits.tolist() == slots.tolist() == [1] * 64


def clear_span(work, rows):
    rows[1] = 0


def test_a_parallel_group_is_split_by_its_present_rows_whatever_it_first_ran_on():
    """Else a resumed run would add up its sums in another order."""

    def slots_after(*sizes):
        rows, (visits, slots) = span(), np.zeros((2, 40), np.int64)
        clearing = Call(
            clear_span, span(1), [rows], 0, parallel_group="a"
        )  # as a join does, before other threads have begun
        program = Program([clearing, Call(sign_rows, rows, (visits, slots), GRAIN // 4, parallel_group="a")], 4)
        for size in sizes:
            rows[1] = size
            program.run()
        return slots.tolist()

    assert slots_after(1, 40) == slots_after(40) == [row // 10 for row in range(40)]
