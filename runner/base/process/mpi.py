"""Ranks that talk through MPI, and how they all end when one does."""

import json
import math
import os
import signal
import socket
import time
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, RunError
from ops.base.ranks import Ranks

BUSY_SECONDS = 0.05  # a longer wait is for a rank that saves or compiles, which can use the core
NAP_SECONDS = 2e-4
SECONDS_TO_END = 20
GRACE_SECONDS = 1  # a notice can overtake its sender's part of a sum, which then still ends


class EndedByRankZero(BaseException):
    """Rank 0 has ended the run, and has told the user why."""


def launched_ranks() -> int:
    """Return how many processes the launcher started as one MPI job."""
    names = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", *(["SLURM_STEP_NUM_TASKS"] if "PMIX_RANK" in os.environ else [])]
    return next((int(size) for name in names if (size := os.environ.get(name, "")).isdecimal()), 1)


class MpiRanks(Ranks):
    """Ranks on MPI.

    No call blocks inside MPI, where it would notice neither a signal nor another rank's failure.
    """

    def __init__(self, expected: int) -> None:
        try:
            import mpi4py

            mpi4py.rc.finalize = False
            mpi4py.rc.thread_level = "funneled"
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise InputError(
                f"{expected} processes were started as one MPI job, but MPI can't be loaded "
                f"({str(error).splitlines()[0]}). In the clone, run tools/setup mpi, or pip install '.[mpi]'."
            ) from None
        self._mpi: Any = MPI
        self.rank, self.count = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
        if self.count != expected:
            raise InputError(
                f"the launcher started {expected} processes, but MPI joined {self.count}, so they are from different "
                "MPI libraries. Use the mpiexec that is beside Treadle's Python, or srun --mpi=pmi2."
            )
        # A notice to rank 0 is of a failure, and one from it is the exit status.
        self._now, self._started, self._notices = (MPI.COMM_WORLD.Dup() for _ in range(3))
        self._pending: list[Any] = []
        self._abandoned: list[Any] = []  # MPI may still write to their buffers
        self.name = f"rank {self.rank} on {socket.gethostname()}"

    def add_up(self, values: Array) -> None:
        self._wait([self._now.Iallreduce(self._mpi.IN_PLACE, values)])

    def start_adding(self, values: Array) -> None:
        self._pending.append(self._started.Iallreduce(self._mpi.IN_PLACE, values))

    def keep_adding(self) -> None:
        if self._pending and self._mpi.Request.Testall(self._pending):
            self._pending = []

    def finish_adding(self) -> None:
        self._wait(self._pending)
        self._pending = []

    def gather_bytes(self, own: bytes) -> Sequence[bytes]:
        sizes = np.zeros(self.count, np.int64)
        sizes[self.rank] = len(own)
        self.add_up(sizes)
        joined = np.empty(sizes.sum(), np.uint8)
        self._wait([self._now.Iallgatherv(np.frombuffer(own, np.uint8), (joined, sizes.tolist()))])
        return [part.tobytes() for part in np.split(joined, np.cumsum(sizes)[:-1])]

    def tell_failure(self, message: str, bad_input: bool) -> None:
        """Send an error to rank 0, which raises it when it next waits."""
        self._send(0, [f"{self.name}: {message}", bad_input])

    def end(self, status: int) -> int:
        """Wait until rank 0 has written everything, and return its exit status. It is every rank's last call."""
        if self.leads:
            self._mpi.Request.Waitall([self._send(rank, status) for rank in range(1, self.count)])
        else:
            status = self._receive()
        if status:  # sums may have been left half done, and MPI is free to wait for them for ever
            signal.alarm(SECONDS_TO_END)
        self._mpi.Finalize()
        return status

    def _send(self, rank: int, content: Any) -> Any:
        self._abandoned.append(request := self._notices.Isend(json.dumps(content).encode(), rank))
        return request

    def _wait(self, requests: list[Any]) -> None:
        began = time.perf_counter()
        heard = math.inf
        try:
            while not self._mpi.Request.Testall(requests):
                now = time.perf_counter()
                if heard == math.inf and self._notices.Iprobe():
                    heard = now
                if now > heard + GRACE_SECONDS:
                    self._give_up()
                if now < began + BUSY_SECONDS:
                    os.sched_yield()
                else:
                    time.sleep(NAP_SECONDS)
        except BaseException:
            self._abandoned += requests
            raise

    def _give_up(self) -> NoReturn:
        if not self.leads:
            raise EndedByRankZero
        message, bad_input = self._receive()
        raise InputError(message) if bad_input else RunError(message)

    def _receive(self) -> Any:
        while not self._notices.Iprobe(status=(envelope := self._mpi.Status())):
            time.sleep(50 * NAP_SECONDS)
        self._notices.Recv(notice := bytearray(envelope.Get_count()), envelope.source)
        return json.loads(notice)
