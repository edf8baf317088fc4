"""The processes that train one model together. `Ranks` is one alone, and `runner.base.process.mpi` has many."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ops.base.arrays import Array


class Ranks:
    """The processes that train one model together, and their collective operations.

    Every rank must make the same calls in the same order. Non-blocking sums are ordered among themselves.
    """

    rank, count = 0, 1

    @property
    def leads(self) -> bool:
        """Return whether this is rank 0, which writes and logs."""
        return self.rank == 0

    def add_up(self, values: Array) -> None:
        """Replace contiguous values by their sum over the ranks (a blocking all-reduce)."""

    def start_adding(self, values: Array) -> None:
        """Start a non-blocking all-reduce. The values must be left alone until `finish_adding`."""

    def keep_adding(self) -> None:
        """Let the started all-reduces make progress, without waiting for them."""

    def finish_adding(self) -> None:
        pass

    def gather_bytes(self, own: bytes) -> Sequence[bytes]:
        """Return every rank's bytes, in the order of the ranks."""
        return [own]

    def gather(self, own: Any) -> list[Any]:
        """Return every rank's value, which must be one that JSON can hold."""
        return [own] if self.count == 1 else list(map(json.loads, self.gather_bytes(json.dumps(own).encode())))

    def gather_arrays(self, own: Mapping[str, Array]) -> list[dict[str, Array]]:
        header = json.dumps([(name, array.dtype.str, array.shape) for name, array in own.items()]).encode()
        message = b"".join([header, b"\n", *(array.tobytes() for array in own.values())])
        return list(map(_arrays, self.gather_bytes(message)))

    def totals(self, own: dict[str, float]) -> dict[str, float]:
        """Sum each key's values over the ranks. Every rank must have the same keys, in the same order."""
        if self.count == 1:
            return own
        self.add_up(values := np.array(list(own.values()), np.float64))
        return dict(zip(own, values.tolist(), strict=True))

    def any(self, own: bool) -> bool:
        return own if self.count == 1 else self.totals({"": own})[""] > 0


ALONE = Ranks()


def _arrays(message: bytes) -> dict[str, Array]:
    arrays, at = {}, message.index(b"\n") + 1
    for name, dtype, shape in json.loads(message[:at]):
        arrays[name] = np.frombuffer(message, dtype, int(np.prod(shape)), at).reshape(shape).copy()
        at += arrays[name].nbytes
    return arrays
