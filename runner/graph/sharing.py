"""What a node's keys say about its weights: whose they are, how they start, and how they train."""

import dataclasses
import fnmatch
from collections.abc import Mapping

from ops.base.errors import InputError, suggest
from ops.network.node import Node, Rates
from runner.base.options import parse
from runner.graph.expand import Entry, Expansion
from runner.graph.inits import read_init
from runner.graph.library import option_names
from runner.graph.specs import RATE_KEYS, Written, given


def with_weights(node: Node, entry: Entry, nodes: Mapping[str, Node], expansion: Expansion) -> Node:
    """`nodes` holds the node's owner, finished."""
    frozen_by = given(entry.settings, "frozen") or entry.handed_down.get("frozen")
    frozen, frozen_weights = _frozen(node, frozen_by, is_own=frozen_by is given(entry.settings, "frozen"))
    if (mode := given(entry.settings, "eval_mode")) and "eval_mode" not in option_names(node.op):
        node = dataclasses.replace(node, eval_mode=parse(bool, mode.value, mode.key))
    own_init = given(entry.settings, "init")
    blocks_init = entry.handed_down.get("init")
    rates_by = _rate_settings(node, entry)
    if entry.owner is None or (entry.twin and not node.parameters):
        init = read_init(blocks_init, node.parameters, for_block=True) if blocks_init else {}
        if own_init and not entry.twin:
            init |= read_init(own_init, node.parameters)
        return dataclasses.replace(
            node, frozen=frozen, frozen_weights=frozen_weights, init=init, rates=_rates(rates_by)
        )

    owner = nodes[entry.owner]
    root = nodes[owner.share or owner.path]
    own = _unshared(node, root, expansion.share_key(entry))
    if own and owner.own:
        raise InputError(f"{owner.path!r} has only a part of its weights to share. Name {root.path!r}.", entry.key)
    # What also reaches the owner, from a block's definition or a block around both, is the owner's business.
    owners_keys = expansion.nodes[entry.owner].weight_keys
    for name, by in {"init": own_init or (blocks_init if entry.twin else None), **rates_by}.items():
        if by and by.key not in owners_keys:
            raise by.error(f"its weights belong to {root.path!r}, so set {name} there.")
    shared_frozen = tuple(name for name in root.frozen_weights if name in node.parameters)
    if frozen_by and (frozen, frozen_weights) != (root.frozen, shared_frozen) and frozen_by.key not in owners_keys:
        raise frozen_by.error(f"its weights belong to {root.path!r}, so set frozen there.")
    return dataclasses.replace(
        node, share=root.path, own=own, frozen=root.frozen, frozen_weights=shared_frozen, rates=root.rates
    )


def _frozen(node: Node, setting: Written | None, is_own: bool) -> tuple[bool, tuple[str, ...]]:
    """Return whether the whole node is frozen, and else which of its weights. A block's list may match none of them."""
    if setting is None or not isinstance(setting.value, list):
        return bool(setting and parse(bool, setting.value, setting.key)), ()
    patterns = [each.value for each in setting.names("each frozen weight")]
    for pattern in patterns if is_own else ():
        if not fnmatch.filter(node.parameters, pattern):
            raise setting.error(f"it has no weight {pattern!r} to freeze.{suggest(pattern, node.parameters)}")
    return False, tuple(name for name in node.parameters if any(fnmatch.fnmatchcase(name, each) for each in patterns))


def _rate_settings(node: Node, entry: Entry) -> dict[str, Written]:
    own = {name: by for name in RATE_KEYS if (by := given(entry.settings, name)) and name not in option_names(node.op)}
    if node.parameters:
        return {name: by for name, by in entry.handed_down.items() if name in RATE_KEYS} | own
    for name, by in own.items():
        raise by.error(f"{node.op.name} has no weights for {name} to apply to.")
    return {}


def _rates(settings: Mapping[str, Written]) -> Rates:
    try:
        return Rates(**{name: parse(float, by.value, name) for name, by in settings.items()})
    except InputError as error:
        raise settings[str(error.key)].error(error.message) from None


def _unshared(node: Node, owner: Node, key: str) -> tuple[str, ...]:
    """The vectors that an owner of another op lacks, such as the bias of an output that is tied to an embedding."""
    if not node.parameters:
        raise InputError(f"{node.op.name} has no weights to share.", key)
    may_own = type(node.op) is not type(owner.op) and bool(node.parameters.keys() & owner.parameters.keys())
    for name, parameter in node.parameters.items():
        if name not in owner.parameters:
            if not (may_own and len(parameter.shape) == 1):
                has = ", ".join(owner.parameters) or "none"
                raise InputError(
                    f"it needs a {name!r}, which {owner.path!r} has none of to share. The weights there: {has}.", key
                )
        elif (shape := owner.parameters[name].shape) != parameter.shape:
            raise InputError(
                f"its {name} has shape {list(parameter.shape)}, but that of {owner.path!r}, which it shares, has "
                f"{list(shape)}. Give both the same options, and inputs of the same size.",
                key,
            )
    return tuple(name for name in node.parameters if name not in owner.parameters)
