"""The one lock between processes. The system drops it when its holder dies, so it can't go stale."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

FOREVER = -1


class HeldError(Exception):
    """Another process has the lock."""


@contextmanager
def locked(path: Path, seconds: float = 0) -> Iterator[None]:
    """Hold a file lock for the block. Raise `HeldError` if it isn't free within the given time."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path, timeout=seconds, fallback_to_soft=False))
        except Timeout:
            raise HeldError(f"another process holds {path}") from None
        except (OSError, NotImplementedError):
            pass  # A read-only folder needs no lock, and some cluster file systems have none.
        yield
