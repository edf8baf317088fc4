"""Lets a routine's buffers share memory."""

from ops.cells.routine import Barrier, Fused, Routine


def reuse_buffers(routine: Routine) -> Routine:
    _find_scratch(routine)
    _reuse_saved(routine)
    return routine


def _find_scratch(routine: Routine) -> None:
    """A multiply's result that only the fused loops of its own pass read can share memory between steps."""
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
    waiting, homes = list(routine.saved), routine.homes
    for index, stage in enumerate(routine.backward):
        for write in stage.writes if isinstance(stage, Fused) else []:
            fits = [term for term in waiting if term.space == stage.space and last_read.get(homes[term], 0) <= index]
            if fits and write.mode == "set" and write.place.buffer in routine.buffers:
                waiting.remove(fits[0])
                routine.aliases[homes[fits[0]]] = write.place
                del routine.buffers[homes[fits[0]].buffer]
