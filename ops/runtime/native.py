"""Primitives of the thread pool, on addresses. They exist only as machine code, which `lowering` gives."""

FLUSH_DENORMALS = 0x9FC0  # x86's default mode, with denormal inputs and results taken as zero


def peek(address: int) -> int:
    """Read a word, and see all that its writer did before."""
    raise NotImplementedError


def poke(address: int, value: int) -> None:
    raise NotImplementedError


def swap_if(address: int, expected: int, value: int) -> bool:
    raise NotImplementedError


def count_up(address: int) -> int:
    """Add one to a word, and give what it was. No two threads get the same number."""
    raise NotImplementedError


def pause() -> None:
    raise NotImplementedError


def ticks() -> int:
    """A clock that all cores share, in units of its own."""
    raise NotImplementedError


def call_function(function: int, first: int, second: int, third: int) -> int:
    """Call a C function that returns an int. It ignores the arguments that it doesn't take."""
    raise NotImplementedError


def call_kernel(entry: int, arguments: int, start: int, stop: int, part: int, parts: int, slot: int, shift: int) -> int:
    """Zero, unless a bounds check failed."""
    raise NotImplementedError


def swap_float_mode(mode: int) -> int:
    raise NotImplementedError
