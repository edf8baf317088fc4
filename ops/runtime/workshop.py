"""Compiles many kernels at once, in several processes, since numba's passes are Python and share no core."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

KERNELS_PER_PROCESS = 5  # fewer don't pay for its start
ROOT = str(Path(__file__).parents[2])
# Such a process frees nothing that is worth the time to find it, while it works or when it ends.
START = (
    f"import gc, os, sys; gc.disable(); sys.path.insert(0, {ROOT!r}); "
    "from ops.runtime.cache import help_compile; help_compile(sys.argv[1]); os._exit(0)"
)


class Order(NamedTuple):
    """A kernel, as another process can find it."""

    module: str
    name: str
    source: str | None  # if it is generated
    kinds: Sequence[str]


def share_out(orders: Sequence[Order], processes: int, fill: Callable[[int], object]) -> None:
    """Calls `fill` for each order that this process takes. The others put theirs in the cache, or fail to."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "orders.json").write_text(json.dumps(orders))
        command = [sys.executable, "-P", "-c", START, folder]
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        count = min(processes - 1, len(orders) // KERNELS_PER_PROCESS)
        others = [subprocess.Popen(command, **quiet) for _ in range(count)]  # type: ignore[call-overload]
        try:
            for index in _claims(Path(folder), len(orders)):
                fill(index)
            for other in others:
                other.wait()
        finally:
            for other in others:
                other.kill()
                other.wait()


def take_orders(folder: str) -> Iterator[Order]:
    orders = json.loads(Path(folder, "orders.json").read_text())
    return (Order(*orders[index]) for index in _claims(Path(folder), len(orders)))


def _claims(folder: Path, count: int) -> Iterator[int]:
    for index in range(count):
        with suppress(FileExistsError):
            (folder / str(index)).touch(exist_ok=False)
            yield index
