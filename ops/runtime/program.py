"""A flat list of kernel calls over fixed buffers. Between runs only the buffers' contents and the spans change."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ops.base.arrays import Array
from ops.runtime import cpu, dispatch
from ops.runtime.binding import Binding, kinds_of
from ops.runtime.cache import Kernel, expect
from ops.runtime.lanes import Work
from ops.runtime.pool import ThreadPool, pool_of, python_turn

LONG_PROGRAM = 3  # entries; the checks and copies between steps have fewer


def span(stop: int = 0) -> Array:
    """The (start, stop) of the rows that calls work on. It is read each time that they run."""
    return np.array([0, stop], np.int64)


ONCE = span(1)  # a table holds only a span's address, so it must outlive the table


@dataclass(frozen=True, eq=False)
class Call:
    kernel: Kernel
    span: Array  # in a loop, two columns of its steps
    arguments: Sequence[Any]
    cost: int  # rough cycles for each row, which decide how many threads share the call; 0 for one thread
    flops: int = 0  # of matrix multiplies, for each row
    # `by_row`: each row of its results needs only that row of the values. `late`: only the optimiser needs them.
    # `joins`: it adds up the parts of the call before it, and has nothing to do if that ran as one part.
    order: Literal["strict", "by_row", "late", "joins"] = "strict"
    parallel_group: str = ""  # neighbours in one group are independent, so no thread waits between them
    upcoming: Array | None = None  # an argument, in which `fuse` lists matrices for the kernel to fetch meanwhile


@dataclass(frozen=True, eq=False)
class Loop:
    """Runs `body` for each step. Group `g` has the steps `bounds[g]:bounds[g + 1]`, and groups run side by side."""

    body: Sequence[Call]
    steps: Array
    bounds: Array
    groups: Array  # a span
    backwards: bool = False


@dataclass(frozen=True, eq=False)
class Chain:
    """Calls on one span. From `least_rows` on, each thread takes a block of its rows through them all at a time."""

    calls: Sequence[Call]
    block: int
    least_rows: int = 0
    otherwise: Sequence[Call | Chain] = ()  # the same calls for fewer rows, where some still form chains


@dataclass(frozen=True, eq=False)
class AsyncUpdate:
    """Chains whose blocks any thread may run, in any order. The program returns while the workers are at them.

    They, and the calls that end the program, are done before another program runs on as many threads, or by `finish`.
    """

    chains: Sequence[Chain]


Compiled = Call | Loop | Chain | AsyncUpdate
Entry = Compiled | Callable[[], None]


class Program:
    """A list of entries to run. It is bound at its first run, so that kernels of many programs compile together."""

    def __init__(self, entries: Sequence[Entry], threads: int) -> None:
        self.entries, self._threads = entries, threads
        self._bindings: list[Binding] = []
        self._names: dict[int, str] = {}
        self._parts: list[Callable[[], None]] | None = None
        for call in () if cpu.INTERPRET else _every_call(entries):
            expect(call.kernel, kinds_of(call.arguments), threads)

    def run(self) -> None:
        if self._parts is None:
            self._parts = list(self._bind())
        turn = python_turn.get()
        if turn is None or len(self.entries) < LONG_PROGRAM:
            for part in self._parts:
                part()
            return
        turn.release()
        token = python_turn.set(None)  # an entry in Python may run a program of its own
        try:
            for part in self._parts:
                part()
            finish(self._threads)
        finally:
            python_turn.reset(token)
            turn.acquire()

    def _bind(self) -> Iterator[Callable[[], None]]:
        for in_python, run in itertools.groupby(self.entries, callable):
            group: list[Any] = list(run)
            if in_python:
                yield from (functools.partial(finish, self._threads), *group)
            elif cpu.INTERPRET:
                yield functools.partial(_interpret, group)
            else:
                yield self._compile(group, pool_of(self._threads))

    def _compile(self, entries: Sequence[Compiled], pool: ThreadPool) -> Callable[[], None]:
        table = self._table(entries, pool)
        now, *later = np.split(table, np.flatnonzero(table[:, dispatch.STAGE] == dispatch.JOIN)[:1])
        walker, *rest = (Binding(dispatch.run_program, [each, pool.mailboxes]) for each in (now, *later))
        bindings, names = self._bindings, self._names  # not `self`: a cycle would keep the buffers alive

        def join() -> None:
            assert bindings and entries  # which this keeps alive, as the tables hold only addresses
            rest[0]()

        def run() -> None:
            if (fault := pool.run(walker, join if rest else None)) and bindings:
                raise IndexError(f"the kernel {names.get(fault, 'of an update')} went out of bounds")

        return run

    def _grouped(self, entries: Sequence[Compiled], pool: ThreadPool) -> Iterator[Compiled]:
        for parallel_group, group in itertools.groupby(entries, lambda entry: getattr(entry, "parallel_group", "")):
            if not parallel_group or self._threads == 1:
                yield from group
                continue
            calls = [replace(call, parallel_group="") for call in group if isinstance(call, Call)]
            yield from _group_calls(self._table(calls, pool), pool.mailboxes)

    def _table(self, entries: Sequence[Compiled], pool: ThreadPool) -> Array:
        rows: list[Sequence[int]] = []
        for call in self._grouped(entries, pool):
            if isinstance(call, Chain):
                plain = self._table(call.otherwise or call.calls, pool)
                fused = self._table([each for each in call.calls if each.order == "by_row"], pool)
                arguments = [fused, call.block, pool.mailboxes]
                whole = Call(dispatch.run_chain, call.calls[0].span, arguments, sum(each.cost for each in call.calls))
                [row] = self._table([whole], pool)
                row[dispatch.COVERS], row[dispatch.LEAST_ROWS] = len(plain), call.least_rows
                rows += [row, *plain]
                continue
            if isinstance(call, AsyncUpdate):
                rows += self._update_rows(call.chains, pool).tolist()
                continue
            if isinstance(call, Loop):
                arguments = [self._table(call.body, pool), call.steps, call.bounds, call.backwards, pool.mailboxes]
                call = Call(dispatch.run_loop, call.groups, arguments, dispatch.GRAIN)
            binding = Binding(call.kernel, call.arguments)
            self._bindings.append(binding)
            self._names[binding.entry] = call.kernel.__name__
            rows.append((binding.entry, binding.words, call.span.ctypes.data, call.cost, 0, 0, dispatch.WHOLE))
        return np.array(rows, np.int64).reshape(-1, dispatch.COLUMNS)

    def _update_rows(self, chains: Sequence[Chain], pool: ThreadPool) -> Array:
        calls = [replace(call, parallel_group="") for chain in chains for call in chain.calls]
        ends = itertools.accumulate(len(chain.calls) for chain in chains)
        bounds = [(end - len(chain.calls), end, chain.block) for chain, end in zip(chains, ends, strict=True)]
        arguments = [self._table(calls, pool), np.array(bounds, np.int64).reshape(-1, 3), pool.mailboxes]
        cost = sum(call.cost * call.span.item(1) for call in calls)  # as at first: no result depends on who does what
        rows = self._table([Call(dispatch.run_update, ONCE, arguments, cost)], pool).repeat(2, axis=0)
        rows[:, dispatch.STAGE] = dispatch.POST, dispatch.JOIN
        return rows


def finish(threads: int) -> None:
    """Complete the program that left `AsyncUpdate` with this many threads, if one did."""
    if not cpu.INTERPRET:
        pool_of(threads).finish()


def _group_calls(table: Array, mailboxes: Array) -> tuple[Call, Call]:
    spans, cycles = np.zeros((len(table), 2), np.int64), span()
    weigh = Call(dispatch.weigh_group, ONCE, [table, spans, cycles], 0)
    return weigh, Call(dispatch.run_group, cycles, [table, spans, mailboxes], 1)


def run_once(kernel: Kernel, rows: int, *arguments: Any) -> None:
    """Run a kernel now, on this thread."""
    if cpu.INTERPRET:
        kernel(Work(0, rows, 0, 1, 0, 0), *arguments)
    else:
        Binding(kernel, arguments)(0, rows)


def calls_of(entries: Sequence[Entry]) -> Iterator[tuple[Call, int]]:
    """Yield each kernel call, with the number of rows that it now works on."""
    for entry in entries:
        if isinstance(entry, Call):
            yield entry, int(entry.span[1] - entry.span[0])
        elif isinstance(entry, Loop):
            used = slice(entry.bounds[0], entry.bounds[entry.groups[1]])
            yield from ((call, int(np.diff(call.span[used]).sum())) for call in entry.body)


def _every_call(entries: Sequence[Entry]) -> Iterator[Call]:
    """Yield the entries' calls, and the dispatcher's own with stand-ins for its tables."""
    table, column = np.zeros((0, 0), np.int64), span()
    yield from (Call(dispatch.run_program, column, [table, table], 0), Call(dispatch.serve, column, [table], 0))
    for entry in entries:
        if isinstance(entry, Call):
            yield from (entry, *_group_calls(table, table)) if entry.parallel_group else (entry,)
        elif isinstance(entry, Chain):
            yield from (*entry.calls, Call(dispatch.run_chain, column, [table, 0, table], 0))
        elif isinstance(entry, AsyncUpdate):
            yield from (call for chain in entry.chains for call in chain.calls)
            yield Call(dispatch.run_update, column, [table, table, table], 0)
        elif isinstance(entry, Loop):
            yield from (*entry.body, Call(dispatch.run_loop, column, [table, table, column, 0, table], 0))


def _interpret(entries: Sequence[Compiled]) -> None:
    def run(call: Call, start: int, stop: int) -> None:
        if stop > start:
            with np.errstate(all="ignore"):
                call.kernel(Work(start, stop, 0, 1, 0, 0), *call.arguments)

    for entry in entries:
        if isinstance(entry, Call):
            run(entry, *entry.span.tolist())
            continue
        if isinstance(entry, Chain | AsyncUpdate):
            _interpret(entry.calls if isinstance(entry, Chain) else entry.chains)
            continue
        steps = range(entry.bounds[0], entry.bounds[entry.groups[1]])
        for step in reversed(steps) if entry.backwards else steps:
            for call in entry.body:
                run(call, *call.span[step].tolist())
