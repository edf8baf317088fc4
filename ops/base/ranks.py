"""The processes that train one model together. This class is one process alone, and `runner.base.mpi` has many."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ops.base.arrays import Array


class Ranks:
    """Every rank must make the same calls in the same order. Sums that are started have an order of their own."""

    rank, count = 0, 1

    @property
    def leads(self) -> bool:
        """Whether this is the one that writes and logs."""
        return self.rank == 0

    def add_up(self, values: Array) -> None:
        """Replaces contiguous values by their sum over the ranks."""

    def start_adding(self, values: Array) -> None:
        """The same, but the values must be left alone until `finish_adding`."""

    def keep_adding(self) -> None:
        """Moves the started sums along, without waiting."""

    def finish_adding(self) -> None:
        pass

    def gather_bytes(self, own: bytes) -> Sequence[bytes]:
        """Every rank's, in their order."""
        return [own]

    def gather(self, own: Any) -> list[Any]:
        """Of what JSON can hold."""
        return [own] if self.count == 1 else list(map(json.loads, self.gather_bytes(json.dumps(own).encode())))

    def gather_arrays(self, own: Mapping[str, Array]) -> list[dict[str, Array]]:
        header = json.dumps([(name, array.dtype.str, array.shape) for name, array in own.items()]).encode()
        message = b"".join([header, b"\n", *(array.tobytes() for array in own.values())])
        return list(map(_arrays, self.gather_bytes(message)))

    def totals(self, own: dict[str, float]) -> dict[str, float]:
        """Every rank has the same keys, in the same order."""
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
