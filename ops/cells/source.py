"""Helpers for writing the source of generated kernels. Every name in that source is generated, never the user's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ops.cells.functions import FUNCTIONS
from ops.cells.terms import Name, Place, Term
from ops.plan.compute import Precision
from ops.runtime.cache import Kernel, generated_kernel

HEADER = "".join(f"from ops.{module} import *\n" for module in ("kernels.maths", "kernels.scalars", "runtime.lanes"))
ROUGH_HEADER = f"{HEADER}from ops.kernels.rough import *\n"
# The row of each buffer that has none for each row of a value.
FIXED_ROWS = {"vector": "0", "index": "0", "option": "0", "sums": "work.slot"}
# A place stands for its matrix, a buffer's name for the flag of a `put` to it, and text for anything else by its name.
KernelArgument = Place | Name | str


@dataclass(frozen=True)
class KernelSource:
    name: str
    text: str
    arguments: list[KernelArgument]  # what to pass after `work`
    cycles: int  # roughly, for each row

    def kernel(self, precision: Precision) -> Kernel:
        text = self.text.replace(HEADER, ROUGH_HEADER) if precision == "bfloat16" else self.text
        return generated_kernel(self.name, text)


class KernelWriter:
    """The lines of one kernel, its arguments, and a rough count of its cycles."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._arguments: dict[KernelArgument, str] = {}
        self._depth = 1
        self._trips = 1
        self._made = 0
        self.cycles = 0

    def line(self, text: str, cycles: int = 0) -> None:
        self._lines.append("    " * self._depth + text)
        self.cycles += cycles * self._trips

    @contextmanager
    def under(self, header: str, trips: int = 1) -> Iterator[None]:
        self.line(header)
        self._depth, self._trips, before = self._depth + 1, self._trips * trips, self._trips
        yield
        self._depth, self._trips = self._depth - 1, before

    def fresh(self, prefix: str) -> str:
        self._made += 1
        return f"{prefix}{self._made}"

    def argument(self, key: KernelArgument) -> str:
        if isinstance(key, str):
            return self._arguments.setdefault(key, key)
        key, buffer = (key.plain, key.buffer) if isinstance(key, Place) else (key, Name("adds"))
        return self._arguments.setdefault(key, f"{'d_' * buffer.gradient}{buffer.role}_{len(self._arguments)}")

    def finish(self, name: str, cycles: int | None = None) -> KernelSource:
        lines = [HEADER, "", f"def {name}({', '.join(['work', *self._arguments.values()])}):", *self._lines, ""]
        return KernelSource(name, "\n".join(lines), list(self._arguments), self.cycles if cycles is None else cycles)


def computed(term: Term, arguments: Sequence[str]) -> tuple[str, int]:
    """Return the code of a number or a function, and its cycles."""
    if term.op == "number":
        return f"splat({float(term.detail)!r})", 0
    return FUNCTIONS[term.op].code.format(*arguments), FUNCTIONS[term.op].cycles


def place_of(term: Term, loads: dict[Term, Place]) -> Place | None:
    """Return the place that a term is loaded from, or None if it is computed."""
    if term in loads or term.op not in ("vector", "constant"):
        return loads.get(term)
    return Place(Name("vector", term.detail) if term.op == "vector" else term.detail)
