"""The keys of a use that treat its nodes by depth or by kind: `frozen: N`, `lr_decay` and `adapter`.

They become ordinary settings of those nodes. Depth is 0 before the use's repeat, and `i + 1` in its copy `i`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ops.layers import OPS
from runner.base.options import parse
from runner.graph.graph import BlockUse
from runner.graph.library import option_names
from runner.graph.specs import DEPTH_KEYS, Entry, Written, given, is_count

Position = Callable[[str], list[int]]


def spread_by_depth(
    uses: Mapping[str, Entry], nodes: Mapping[str, Entry], blocks: dict[str, BlockUse], position: Position
) -> None:
    for path, use in uses.items():
        frozen = use.spread.get("frozen")
        lower = frozen if frozen and is_count(frozen.value) else None
        if not lower and not use.spread.keys() & DEPTH_KEYS:
            continue
        inside = [entry for name, entry in nodes.items() if name.startswith(f"{path}.")]
        fixed: set[str] = set()
        if by := lower or use.spread.get("lr_decay"):
            layers, depths = _depths(path, inside, blocks, position, by)
            if lower:
                fixed = _freeze_lower(path, inside, depths, layers, lower)
            if decay := use.spread.get("lr_decay"):
                _decay(inside, depths, layers, decay)
        if (rank := use.spread.get("adapter")) and not use.owner:
            _adapt(path, [entry for entry in inside if not entry.owner and entry.path not in fixed], rank)
        # A checkpoint then knows these values for its own when a run is resumed with its first command line.
        blocks[path] = replace(blocks[path], args=blocks[path].args | {k: by.value for k, by in use.spread.items()})
    for entry in nodes.values():  # each owner comes before those that share it
        owner = nodes.get(entry.owner or "")
        if owner and "adapter" not in entry.settings and _takes_adapter(entry) and given(owner.settings, "adapter"):
            entry.settings["adapter"] = owner.settings["adapter"]
        if _takes_adapter(entry) and given(entry.settings, "adapter"):  # it is there to train
            entry.handed_down = {key: by for key, by in entry.handed_down.items() if key != "frozen"}


def _depths(
    path: str, inside: Sequence[Entry], blocks: Mapping[str, BlockUse], position: Position, by: Written
) -> tuple[int, dict[str, int]]:
    repeats = [name for name, block in blocks.items() if f"{name}.".startswith(f"{path}.") and "repeat" in block.args]
    stacks = [name for name in repeats if not any(name.startswith(f"{other}.") for other in repeats)]
    if len(stacks) != 1:
        key = by.key.rpartition(".")[2]
        raise by.error(f"{key}: {by.value} counts the layers of one `repeat`, and {path!r} has {len(stacks)} of those.")
    stack = stacks[0]
    layers = blocks[stacks[0]].args["repeat"]

    def depth(name: str) -> int:
        if name.startswith(f"{stack}."):
            return int(name.removeprefix(f"{stack}.").partition(".")[0]) + 1
        return 0 if position(name) < position(stack) else layers

    return layers, {entry.path: depth(entry.path) for entry in inside}


def _freeze_lower(path: str, inside: Sequence[Entry], depths: Mapping[str, int], layers: int, by: Written) -> set[str]:
    if not 0 <= by.value <= layers:
        raise by.error(f"{path!r} has {layers} layers, so frozen must be true, false or from 0 to {layers}.")
    fixed = {name for name, depth in depths.items() if by.value and depth <= by.value}
    for entry in inside:
        if entry.handed_down.get("frozen") is by:
            entry.handed_down = entry.handed_down | {"frozen": replace(by, value=entry.path in fixed)}
    return fixed


def _decay(inside: Sequence[Entry], depths: Mapping[str, int], layers: int, by: Written) -> None:
    if not 0 < (decay := parse(float, by.value, by.key)) <= 1:
        raise by.error(f"lr_decay must be above 0 and at most 1, not {decay}.")
    for entry in inside:
        if not entry.owner:
            above = entry.handed_down.get("lr_factor")
            factor = (parse(float, above.value, above.key) if above else 1) * decay ** (layers - depths[entry.path])
            entry.handed_down = entry.handed_down | {"lr_factor": replace(above or by, value=factor)}


def _adapt(path: str, owners: Sequence[Entry], rank: Written) -> None:
    """Adapters go wherever they can, and every other weight is frozen."""
    if not any(map(_takes_adapter, owners)):
        raise rank.error(f"{path!r} has no node left that could take an adapter.")
    for entry in owners:
        if _takes_adapter(entry) and (given(entry.settings, "source") or "adapter" not in entry.settings):
            entry.settings["adapter"] = given(entry.settings, "adapter") or rank
        frozen = replace(rank, value=not (_takes_adapter(entry) and given(entry.settings, "adapter")))
        if given(entry.settings, "source"):  # a cut spells out every key of its nodes
            entry.settings["frozen"] = frozen
        entry.handed_down = entry.handed_down | {"frozen": frozen}


def _takes_adapter(entry: Entry) -> bool:
    op = entry.settings["op"].value if "op" in entry.settings else None
    return "adapter" in option_names(OPS.get(op, ()) if isinstance(op, str) else op)
