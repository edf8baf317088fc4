"""Adds up the ranks' gradients, so that every rank makes the same update."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ops.base.arrays import Array
from ops.base.ranks import Ranks
from ops.network.node import Node, trained_kinds
from ops.network.weights import Weights
from ops.plan.calls import CollectiveCall
from ops.plan.weights import Weight
from ops.runtime.buffers import aligned, row_stride
from ops.runtime.lanes import block
from ops.runtime.program import Call, Chain, Entry, Loop

BUCKET = 1 << 18  # floats in a message: enough to hide its latency, and few enough to send early
LINE = 32  # floats, so that each gradient is aligned as a buffer of its own would be


@dataclass
class Traffic:
    steps: int = 0
    dense_bytes: int = 0  # these two are what was added up; MPI decides how often it crosses a link
    row_bytes: int = 0
    seconds: float = 0.0  # after the backward passes, sending and waiting for slower ranks


class GradientSum:
    """Make it before any plan or optimiser, as it moves the dense gradients into buckets that MPI sums in place.

    A bucket is sent as soon as the backward pass has done with it. Of a table, only the rows that were read are sent.
    """

    def __init__(self, ranks: Ranks, weights: Weights, nodes: Iterable[Node]) -> None:
        self.ranks = ranks
        self.traffic = Traffic()
        kinds = trained_kinds(nodes)
        self._tables = [weights[name] for name in kinds if weights[name].table]
        dense = [weights[name] for name in reversed(kinds) if not (weights[name].table and kinds[name] == {"table"})]
        self._buckets = [_share_buffer(group) for group in _groups(dense)]
        self._sent = len(self._buckets)

    def begin(self) -> None:
        """The next backward pass is a step's last."""
        self._sent = 0

    def woven_into(self, backward: Sequence[Entry]) -> list[Entry]:
        """With the sends, and after each long call a moment for MPI, which has no thread to move them along."""
        ready = np.zeros(len(self._buckets), int)
        for index, entry in enumerate(backward):
            ready[[_may_write(entry, bucket) for bucket in self._buckets]] = index
        ready = np.maximum.accumulate(ready)  # in one order, whatever the plan
        woven: list[Entry] = []
        for index, entry in enumerate(backward):
            woven.append(entry)
            done = int(np.count_nonzero(ready <= index))
            if done and (index in ready or any(call.flops for call in _calls(entry))):
                woven.append(partial(self._send, done))
        return woven

    def finish(self) -> None:
        began = time.perf_counter()
        self._send(len(self._buckets))
        if self._tables:
            self._send_rows()
        self.ranks.finish_adding()
        self.traffic.steps += 1
        self.traffic.seconds += time.perf_counter() - began

    def _send(self, count: int) -> None:
        for bucket in self._buckets[self._sent : count]:
            self.ranks.start_adding(bucket)
            self.traffic.dense_bytes += bucket.nbytes
        self._sent = max(self._sent, count)
        self.ranks.keep_adding()

    def _send_rows(self) -> None:
        own = [table.touched[: table.touched_span[1]] for table in self._tables]
        everyones = self.ranks.gather_arrays({str(index): entries for index, entries in enumerate(own)})
        for index, table in enumerate(self._tables):
            entries = np.concatenate([each[str(index)] for each in everyones])
            rows = _list_rows(table, np.unique(entries))
            self.ranks.start_adding(rows)
            self.traffic.row_bytes += rows.nbytes + entries.nbytes


def _list_rows(table: Weight, entries: Array) -> Array:
    """Gives the table a row of gradient for each of these sorted entries, which include its own. Returns the rows."""
    count = table.touched_span[1]
    stride = row_stride(table.data.shape[1])
    rows = block(table.row_grads, 0, len(entries), 0, stride)
    own = rows[:count].copy()
    rows[:count] = 0
    rows[np.searchsorted(entries, table.touched[:count])] = own
    table.touched[: len(entries)] = entries
    table.touched_span[1] = len(entries)
    table.place[entries] = np.arange(len(entries)) + 1
    return rows


def _floats(weight: Weight) -> int:
    return -(-len(weight.grad) * row_stride(weight.grad.shape[1]) // LINE) * LINE


def _groups(weights: Sequence[Weight]) -> Iterator[list[Weight]]:
    group: list[Weight] = []
    for weight in weights:
        group.append(weight)
        if sum(map(_floats, group)) >= BUCKET or weight is weights[-1]:
            yield group
            group = []


def _share_buffer(weights: Sequence[Weight]) -> Array:
    bucket = aligned(sum(map(_floats, weights)))
    at = 0
    for weight in weights:
        rows, width = weight.grad.shape
        weight.grad = bucket[at : at + rows * row_stride(width)].reshape(rows, -1)[:, :width]
        at += _floats(weight)
    return bucket


def _calls(entry: Entry) -> Sequence[Call]:
    if isinstance(entry, Call):
        return [entry]
    return entry.body if isinstance(entry, Loop) else entry.calls if isinstance(entry, Chain) else ()


def _may_write(entry: Entry, bucket: Array) -> bool:
    if callable(entry):  # an op in NumPy doesn't say
        return not isinstance(entry, CollectiveCall)
    arrays = (each for call in _calls(entry) for each in call.arguments if isinstance(each, np.ndarray))
    return any(np.may_share_memory(array, bucket) for array in arrays)
