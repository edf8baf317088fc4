"""The compiler's stages as text, for people to read."""

from collections.abc import Mapping, Sequence

from ops.cells.routine import Fused, Routine, Stage
from ops.cells.sizes import Axis
from ops.cells.terms import Place, Term, ancestry

ASSIGNMENTS = {"set": "=", "put": "(+)=", "add": "+=", "reduce": "= sum of", "reduce_max": "= largest of"}


def printed(routines: Mapping[str, Routine]) -> str:
    lines = []
    for title, routine in routines.items():
        for direction, stages in (("forward", routine.forward), ("backward", routine.backward)):
            lines += [f"{title}, {direction}:"] if stages else []
            lines += [f"  {line}" for stage in stages for line in _stage(stage)]
        for matrix, _, operand, gradient in routine.matrix_gradients:
            lines.append(f"  once for all rows: d {matrix} += outer({_place(gradient)}, {_place(operand)})")
    return "\n".join(lines)


def _stage(stage: Stage) -> list[str]:
    if not isinstance(stage, Fused):
        return [f"{_place(stage.out)} = {stage.op}({', '.join([*stage.matrices, *map(_place, stage.reads)])})"]
    lines = [f"loop over {stage.space.rows} rows and {_axes(stage.space.axes)}:"]
    names: dict[Term, str] = {}
    for term in ancestry([write.term for write in stage.writes], stage.loads):
        if term in stage.loads or not term.arguments:
            names[term] = _place(stage.loads[term]) if term in stage.loads else str(term.detail)
        else:
            names[term] = f"t{len(lines)}"
            lines.append(f"  {names[term]} = {term.op}({', '.join(names[each] for each in term.arguments)})")
    return lines + [f"  {_place(place)} {ASSIGNMENTS[mode]} {names[term]}" for term, place, mode in stage.writes]


def _place(place: Place) -> str:
    text = f"{'d ' * place.buffer.gradient}{place.buffer.role}.{place.buffer.key}" + f".{place.part}" * bool(place.part)
    return text + (f"@{place.link}" if place.link else "") + ("" if place.narrow is None else _axes(place.narrow))


def _axes(axes: Sequence[Axis]) -> str:
    return f"[{', '.join(f'{axis.name} {axis.width}' for axis in axes)}]"
