"""The source of a fused loop. It holds no sizes, and none of the user's text: every name in it is made here."""

from dataclasses import dataclass

from ops.cells.functions import FUNCTIONS
from ops.cells.stages import Block, Fused
from ops.cells.terms import Place, Term, ancestry

HEADER = "from ops.kernels.maths import *\nfrom ops.runtime.lanes import *\n\n"


@dataclass(frozen=True)
class Source:
    text: str
    # What to pass after the width: ("matrix", place), ("vector", name), ("link", name) or ("add", place).
    arguments: list[tuple[str, Place | str]]
    cycles: int  # roughly, for each vector


def generate(name: str, stage: Fused, block: Block) -> Source:
    arguments: dict[tuple[str, Place | str], str] = {}

    def argument(kind: str, key: Place | str) -> str:
        return arguments.setdefault((kind, key), f"{kind}{sum(other == kind for other, _ in arguments)}")

    def element(place: Place, row: str = "row") -> str:
        if place.link:
            row = f"{argument('link', place.link)}_row"
        elif place.buffer in block.buffers and block.buffers[place.buffer].scratch:
            row = "row + work.shift"
        return f"{argument('matrix', place._replace(link=None))}, {row}, column"

    names: dict[Term, str] = {}
    lines, cycles = [], 0
    for term in ancestry([store.term for store in stage.stores], stage.loads):
        if term in stage.loads:
            value = f"load({element(stage.loads[term])})"
        elif term.op == "number":
            value = f"splat({float(term.detail)!r})"
        elif term.op == "vector":
            value = f"load({argument('vector', term.detail)}, 0, column)"
        else:
            value = FUNCTIONS[term.op].code.format(*(names[each] for each in term.arguments))
        names[term] = f"t{len(names)}"
        lines.append(f"{names[term]} = {value}")
        cycles += 2 if term in stage.loads else FUNCTIONS[term.op].cycles if term.arguments else 1
    # Stores come last, as one may overwrite a value that was loaded above.
    for term, place, mode in stage.stores:
        value = f"keep({names[term]}, width - column, 0.0)"
        if mode == "put":
            lines.append(f"put({element(place)}, {value}, {argument('add', place)})")
        else:
            lines.append(
                f"store({element(place)}, {value})"
                if mode == "set"
                else f"add_to({element(place, 'work.slot')}, {value})"
            )
    text = [
        f"def {name}({', '.join(['work', 'width', *arguments.values()])}):",
        "    for row in share(work):",
        *(f"        {link}_row = {link}[row]" for (kind, _), link in arguments.items() if kind == "link"),
        "        for column in range(0, width, LANES):",
        *(f"            {line}" for line in lines),
    ]
    return Source("\n".join([HEADER, *text, ""]), list(arguments), cycles + 3 * len(stage.stores))
