"""The definition of a block, checked for form."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ops.base.errors import InputError, suggest
from runner.graph.specs import BLOCK_USE_KEYS, Written, about, check_keys, check_name, given


@dataclass(frozen=True)
class Definition:
    name: str
    inputs: Sequence[str]
    nodes: dict[str, Written]
    output: str
    args: dict[str, Written] = field(default_factory=dict)
    default_inputs: Sequence[str] = ()
    literal: bool = False  # `$` in its nodes is plain text


def read_definition(name: str, block: Written) -> Definition:
    check_name(name, block.key, "block")
    parts = block.entries(f"block {name!r}")
    check_keys(parts, ("inputs", "input", "args", "nodes", "output"), f"block {name!r}")
    with about(f"block {name!r}"):
        specs = given(parts, "nodes")
        declared = given(parts, "inputs") or given(parts, "input")
        nodes = {key: spec for key, spec in specs.entries("nodes").items() if spec.value is not None} if specs else {}
        if not nodes:
            raise block.error("it has no nodes.")
        inputs = declared.names("each input") if declared else []
        args = parts["args"].entries("args") if given(parts, "args") else {}
        # A use of the block gives arguments and changes to nodes side by side, so they share one set of names.
        _check_distinct([*args.items(), *nodes.items()], BLOCK_USE_KEYS)
        _check_distinct([*((item.value, item) for item in inputs), *nodes.items()], ())
        names = [item.value for item in inputs]
        output = _output(nodes, names, given(parts, "output"), block.key)
    return Definition(name, names, nodes, output, args)


def _check_distinct(named: list[tuple[str, Written]], reserved: Sequence[str]) -> None:
    seen = set()
    for name, setting in named:
        check_name(name, setting.key, "node, input or argument")
        if name in reserved:
            raise setting.error(f"{name!r} is a key of the graph language. Choose another name.")
        if name in seen:
            raise setting.error(f"{name!r} names two of its nodes, inputs and arguments. Rename one.")
        seen.add(name)


def _output(nodes: dict[str, Written], declared: list[str], output: Written | None, key: str) -> str:
    if output:
        name = output.name("the output")
        if name not in nodes:
            raise output.error(f"its output {name!r} is not one of its nodes.{suggest(name, nodes)}")
        return name
    read: dict[str, Written] = {}
    for name, node in nodes.items():
        spec = node.entries(f"node {name!r}")
        if inputs := given(spec, "input") or given(spec, "inputs"):
            read |= {item.value.partition(".")[0]: item for item in inputs.names(f"each input of {name!r}")}
    unread = [name for name in nodes if name not in read]
    if len(unread) == 1:
        return unread[0]
    # The likeliest cause is a misspelt input, which leaves its node unread.
    for name in [name for name in read if name not in nodes and name not in declared][:100]:
        if (hint := suggest(name, unread)).endswith("?"):
            raise read[name].error(f"it reads {name!r}, which is not one of its nodes or inputs.{hint}")
    ends = f"no node reads {', '.join(map(repr, unread[:10]))}" if unread else "its nodes read each other in a circle"
    raise InputError(f"its output is unclear, as {ends}. Check the inputs, or name one with `output`.", key)
