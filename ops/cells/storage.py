"""Decides how a routine's buffers are stored: which share memory, and which have their axes in another order."""

from ops.cells.layouts import Layouts
from ops.cells.routine import Barrier, Fused, Routine
from ops.cells.sizes import Sizes
from ops.cells.source import place_of
from ops.cells.terms import Name, Space, ancestry
from ops.runtime.buffers import padded


def reuse_buffers(routine: Routine) -> Routine:
    """Let the routine's buffers share memory where their lifetimes don't overlap, and return the routine."""
    _find_scratch(routine)
    _reuse_saved(routine)
    return routine


def _find_scratch(routine: Routine) -> None:
    """Mark the products that only their own pass's loops read, as those can share memory between steps."""
    lasting = {place.buffer for place in [*routine.kept, *routine.shared_gradients.values()]}
    lasting |= {place.buffer for _, _, *places in routine.matrix_gradients for place in places}
    for stage in [*routine.forward, *routine.backward]:
        lasting |= {place.buffer for place in stage.reads if isinstance(stage, Barrier) or place.link}
    read_later = {place.buffer for stage in routine.backward for place in stage.reads}
    for stages, excluded in ((routine.forward, lasting | read_later), (routine.backward, lasting)):
        for stage in stages:
            if isinstance(stage, Barrier) and stage.matrices and stage.out.buffer in routine.buffers:
                routine.buffers[stage.out.buffer].scratch = stage.out.buffer not in excluded


def _reuse_saved(routine: Routine) -> None:
    """Keep a saved value where a gradient will be written after its last use."""
    last_read = {place.plain: index for index, stage in enumerate(routine.backward) for place in stage.reads}
    waiting = list(routine.saved)
    homes = routine.homes
    for index, stage in enumerate(routine.backward):
        for write in stage.writes if isinstance(stage, Fused) else []:
            fits = [term for term in waiting if term.space == stage.space and last_read.get(homes[term], 0) <= index]
            if fits and write.mode == "set" and write.place.buffer in routine.buffers:
                waiting.remove(fits[0])
                routine.aliases[homes[fits[0]]] = write.place
                del routine.buffers[homes[fits[0]].buffer]


def choose_lanes(routine: Routine, sizes: Sizes) -> None:
    """Choose the axis that fills the SIMD lanes: the one that wastes the fewest. For [size, 4] it is not the last.

    Weights and intermediate values that only nested loops access are then stored with that axis last. A buffer that the
    user or a multiply sees keeps its order, and the loops transpose it.
    """
    by_use = sorted(sizes, key=lambda axis: axis.width / padded(axis.width))[::-1]
    routine.lane_priority = tuple(axis.name for axis in by_use)
    layouts = Layouts(routine.lane_priority, dict(sizes))
    spaces: dict[Name, Space] = {}
    seen_flat = [place for _, _, *places in routine.matrix_gradients for place in places]
    for stage in [*routine.forward, *routine.backward]:
        if isinstance(stage, Barrier):
            seen_flat += [stage.out, *stage.reads]
            continue
        terms = ancestry([write.term for write in stage.writes], stage.loads)
        places = [
            *filter(None, (place_of(term, stage.loads) for term in terms)),
            *(write.place for write in stage.writes),
        ]
        seen_flat += places if stage.flat else []
        for place in places:
            axes = stage.space.axes if place.narrow is None else place.narrow
            if place.buffer.role in ("own", "vector", "sums") and not layouts.flat("", "", axes).by_vectors:
                spaces[place.buffer] = Space(stage.space.rows, axes)
    kept_flat = {place.buffer for place in seen_flat}
    routine.transposed = {name: space for name, space in spaces.items() if name not in kept_flat}
