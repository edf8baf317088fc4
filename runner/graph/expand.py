"""Blocks, repeats, cuts and pretrained models become a flat list of nodes with full paths.

A work list takes the place of recursion. An entry that shares waits until its owner has been seen, because it
inherits the owner's settings.
"""

import dataclasses
from collections import deque
from collections.abc import Callable, Mapping

from ops.base.errors import InputError, suggest
from runner.base.options import parse
from runner.graph.blocks import Definition, read_definition
from runner.graph.depth import spread_by_depth
from runner.graph.graph import BlockUse
from runner.graph.library import Definitions, stale_options
from runner.graph.specs import (
    BLOCK_USE_KEYS,
    CUT_KEYS,
    DEPTH_KEYS,
    MAX_BLOCK_DEPTH,
    MAX_NODES,
    RATE_KEYS,
    WEIGHT_KEYS,
    Entry,
    Scope,
    Written,
    check_keys,
    check_name,
    given,
)

NOT_INHERITED = ("input", "target", "share", "source", *WEIGHT_KEYS)
# From the path, key and settings of a cut or a pretrained model, and whether it owns its weights, to its block.
OpenCut = Callable[[str, str, Mapping[str, Written], bool], Definition]


class Expansion:
    def __init__(
        self,
        nodes: Written,
        blocks: Mapping[str, Written],
        stored: Mapping[str, BlockUse],
        open_cut: OpenCut,
        library: Definitions,
    ) -> None:
        self.nodes: dict[str, Entry] = {}
        self.uses: dict[str, Entry] = {}
        self.blocks = dict(stored)
        self._definitions = {name: read_definition(name, block) for name, block in blocks.items()}
        self._open_cut = open_cut
        self._library = library
        self._pending: deque[Entry] = deque()
        self._seen: dict[str, int] = {}

        specs = {name: spec for name, spec in nodes.entries("nodes").items() if spec.value is not None}
        self.scope = Scope(names={name.partition(".")[0] for name in specs})
        for name, spec in specs.items():
            block, _, last = name.rpartition(".")
            check_name(last if block in stored else name, spec.key, "node")
            if name in stored:
                raise spec.error(f"{name!r} is the name of a block. Choose another.")
            self._add(Entry(name, spec.key, [Written(spec.value, spec.key, self.scope)]))
        self._run()
        spread_by_depth(self.uses, self.nodes, self.blocks, self.position)

    def follow(self, path: str) -> str:
        """Return the node that a path stands for."""
        while path in self.uses:
            path = self.blocks[path].output
        return self.blocks[path].output if path in self.blocks else path

    def share_key(self, entry: Entry) -> str:
        """Return the `share` that makes this entry a sharer: its own, or that of a block around it."""
        while entry.twin:
            entry = self.uses[entry.path.rpartition(".")[0]]
        return entry.key_of("share")

    def position(self, path: str) -> list[int]:
        """Sorts nodes as they are written, with each block's nodes in the place of its use."""
        parts = path.split(".")
        return [self._seen[name] for end in range(len(parts)) if (name := ".".join(parts[: end + 1])) in self._seen]

    def _add(self, entry: Entry) -> None:
        self._seen[entry.path] = len(self._seen)
        if len(self._seen) > MAX_NODES:
            raise InputError(f"the model expands to more than the limit of {MAX_NODES:,} nodes.", entry.key)
        _merge_layers(entry)
        self._pending.append(entry)

    def _run(self) -> None:
        waiting: dict[str, list[Entry]] = {}
        while self._pending:
            entry = self._pending.popleft()
            if entry.owner is not None:
                owner = self.nodes.get(entry.owner) or self.uses.get(entry.owner)
                if owner is None:
                    waiting.setdefault(entry.owner, []).append(entry)
                    continue
                _inherit(entry, owner, owner.path in self.uses)
            if entry.is_use():
                self.uses[entry.path] = entry
                self._open(entry)
            else:
                self.nodes[entry.path] = entry
            self._pending += waiting.pop(entry.path, [])
        stuck = {entry.path: entry for entries in waiting.values() for entry in entries}
        for entry in sorted(stuck.values(), key=lambda entry: entry.owner in stuck):
            problem = f"which doesn't exist.{suggest(entry.owner, [*self.nodes, *self.uses])}"
            if entry.owner in stuck:
                problem = "and the shares lead in a circle. Remove `share` from the one that owns the weights."
            raise InputError(f"node {entry.path!r} shares {entry.owner!r}, {problem}", entry.key_of("share"))

    def _open(self, use: Entry) -> None:
        if given(use.settings, "block"):
            definition = self._definition(use)
            subject = f"{use.path!r}, a use of block {definition.name!r},"
            known = [*BLOCK_USE_KEYS, *RATE_KEYS, *DEPTH_KEYS, *definition.args]
        elif not given(use.settings, "checkpoint"):
            definition = self._open_cut(use.path, use.key, use.settings, use.owner is None)
            subject = f"the pretrained node {use.path!r}"
            known = ["input", "share", "frozen", *RATE_KEYS, *DEPTH_KEYS, *definition.args]
        else:
            definition = self._open_cut(use.path, use.key, use.settings, use.owner is None)
            subject = f"the cut {use.path!r}"
            known = [*CUT_KEYS, "adapter"]
        spread = [key for key in (*WEIGHT_KEYS, *DEPTH_KEYS) if key not in (*definition.args, *definition.nodes)]
        use.spread = {key: setting for key in spread if (setting := given(use.settings, key))}
        use.handed_down = use.handed_down | {key: use.spread[key] for key in WEIGHT_KEYS if key in use.spread}
        repeat = given(use.settings, "repeat")
        count = parse(int, repeat.value, repeat.key) if repeat else 0
        if repeat and not 1 <= count <= MAX_NODES:
            raise repeat.error(f"node {use.path!r}: repeat must be from 1 to {MAX_NODES:,}, not {count}.")
        copies = [str(index) for index in range(count)]
        check_keys(use.settings, [*known, *definition.nodes, *copies], subject, "argument or node")

        inputs = use.inputs() or [Written(name, use.key, self.scope) for name in definition.default_inputs]
        if (setting := given(use.settings, "input")) and isinstance(setting.value, dict):
            by_name = dict(zip(map(str, setting.value), inputs, strict=True))
            if set(by_name) != set(definition.inputs):
                raise setting.error(
                    f"{subject} has the inputs {', '.join(definition.inputs)}, not {', '.join(by_name)}."
                )
            inputs = [by_name[name] for name in definition.inputs]
        if len(inputs) != len(definition.inputs):
            expected = f"{len(definition.inputs)} input(s) ({', '.join(definition.inputs) or 'none is declared'})"
            raise InputError(f"{subject} takes {expected}, but is given {len(inputs)}.", use.key_of("input"))
        if repeat:
            self._open_repeat(use, definition, inputs, copies)
        else:
            self._open_once(use, definition, inputs)

    def _definition(self, use: Entry) -> Definition:
        setting = use.settings["block"]
        name = setting.name(f"the block of {use.path!r}")
        if name not in self._definitions:
            if (written := self._library.open("block", name)) is None:
                hint = suggest(name, {*self._definitions, *self._library.names("block")})
                where = "which doesn't exist under `blocks` or in conf/block/."
                raise setting.error(f"node {use.path!r} uses the block {name!r}, {where}{hint}")
            self._definitions[name] = read_definition(name, written)
        if len(use.within) >= MAX_BLOCK_DEPTH:
            cause = f"block {name!r} contains itself, so " if name in use.within else ""
            raise setting.error(f"{cause}blocks nest deeper than the limit of {MAX_BLOCK_DEPTH}.")
        return self._definitions[name]

    def _open_once(self, use: Entry, definition: Definition, inputs: list[Written]) -> None:
        args = {name: use.settings.get(name, default) for name, default in definition.args.items()}
        scope = Scope(
            use.path + ".",
            definition.nodes,
            dict(zip(definition.inputs, inputs, strict=True)),
            None if definition.literal else args,
        )
        values = {name: setting.value for name, setting in args.items()}
        self.blocks[use.path] = BlockUse(definition.name, scope.prefix + definition.output, values)
        for name, spec in definition.nodes.items():
            self._add_child(use, name, [Written(spec.value, spec.key, scope)], (*use.within, definition.name))

    def _open_repeat(self, use: Entry, definition: Definition, inputs: list[Written], copies: list[str]) -> None:
        """Expand a repeat into numbered copies, each of which reads the one before as its first input."""
        if not inputs:
            raise InputError(
                f"{use.path!r} can't repeat: block {definition.name!r} has no input.", use.key_of("repeat")
            )
        aliases = {f"input {index}": name for index, name in enumerate(inputs)}
        scope = Scope(use.path + ".", set(copies), aliases)
        self.blocks[use.path] = BlockUse(
            f"{len(copies)} x {definition.name}", scope.prefix + copies[-1], {"repeat": len(copies)}
        )
        first, *others = aliases
        common = {name: use.settings[name] for name in ("block", *definition.args) if name in use.settings}
        for previous, name in zip([first, *copies], copies, strict=False):
            layers = [Written({"input": [previous, *others]}, use.key, scope)]
            changes = {inner: list(use.changes.get(inner, [])) for inner in definition.nodes}
            self._add_child(use, name, layers, use.within, dict(common), changes)

    def _add_child(
        self,
        use: Entry,
        name: str,
        layers: list[Written],
        within: tuple[str, ...],
        settings: dict[str, Written] | None = None,
        changes: dict[str, list[Written]] | None = None,
    ) -> None:
        if name in use.settings:
            use.settings[name].entries(f"the change to node {use.path + '.' + name!r}")
        twin = use.owner and f"{use.owner}.{name}"
        # Names in a change are read as if it were written in the block. Its `$arguments` are filled in already.
        inside = dataclasses.replace(layers[0].scope, args=None)
        layers = [*layers, *(dataclasses.replace(change, scope=inside) for change in use.changes.get(name, []))]
        path = f"{use.path}.{name}"
        child = Entry(path, layers[0].key, layers, within, twin, use.handed_down, settings or {}, changes or {})
        child.weight_keys |= use.weight_keys
        self._add(child)


def _merge_layers(entry: Entry) -> None:
    for layer in entry.layers:
        settings = {name: item.substituted() for name, item in layer.entries(f"node {entry.path!r}").items()}
        if "inputs" in settings:
            if given(settings, "input") and given(settings, "inputs"):
                raise settings["inputs"].error(f"node {entry.path!r} has both `input` and `inputs`. Keep one.")
            settings["input"] = given(settings, "input") or settings["inputs"]
            del settings["inputs"]
        if "op" in settings and "op" in entry.settings:
            for name in stale_options(entry.settings["op"].value, settings["op"].value):
                entry.settings.pop(name, None)
        entry.settings |= settings
        entry.weight_keys |= {settings[name].key for name in WEIGHT_KEYS if name in settings}
        for name, setting in settings.items():
            if isinstance(setting.value, dict):
                entry.changes.setdefault(name, []).append(setting)
    if share := given(entry.settings, "share"):
        name = share.name(f"what {entry.path!r} shares")
        entry.owner = share.scope.prefix + name if share.scope.holds(name) else name
    entry.owner = entry.twin or entry.owner


def _inherit(entry: Entry, owner: Entry, owner_is_block: bool) -> None:
    """Give a sharer its owner's settings for whatever it leaves out, so that one override changes both."""
    block, op = given(entry.settings, "block"), given(entry.settings, "op")
    owners_block, owners_op = given(owner.settings, "block"), given(owner.settings, "op")
    if (op and owner_is_block) or (block and (not owners_block or owners_block.value != block.value)):
        kind = f"a use of block {owners_block.value!r}" if owners_block else "a cut" if owner_is_block else "a node"
        message = (
            f"{entry.path!r} can't share {owner.path!r}, which is {kind}. Name a node, or a use of the same block."
        )
        raise InputError(message, entry.key_of("share"))
    if op and (not owners_op or op.value != owners_op.value):
        return
    inherited = {name: setting for name, setting in owner.settings.items() if name not in NOT_INHERITED}
    entry.settings = inherited | entry.settings
    for name, changes in owner.changes.items():
        entry.changes[name] = list({id(each): each for each in [*changes, *entry.changes.get(name, [])]}.values())
