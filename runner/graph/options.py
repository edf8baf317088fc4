"""A node's settings become a typed op: options checked, `FIELD.classes` and `NODE.size` looked up, cells found."""

import dataclasses
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from ops.base.errors import InputError, suggest
from ops.cells.cell import Cell
from ops.cells.definition import TARGET
from ops.layers import OPS
from ops.layers.base import FinalRow, Op
from ops.plan.structure import Shape
from runner.base.options import field_types, parse
from runner.graph.expand import Entry
from runner.graph.graph import definition_of
from runner.graph.library import Definitions, all_ops, option_names, read_op
from runner.graph.specs import NODE_KEYS, Written, about, given

Labels = Mapping[str, Sequence[str]]
Counts = Mapping[str, Sequence[int]]
SIZE_OF = re.compile(r"(?:(?P<times>\d{1,9}(?:\.\d+)?) *\* *)?(?P<name>.+)\.size")


class OpMaker:
    def __init__(
        self,
        fields: Mapping[str, Shape],
        labels: Labels,
        counts: Counts,
        cells: Mapping[str, Written],
        ops: Mapping[str, Written],
        requires: Mapping[str, str],
        paths: list[str],
        library: Definitions,
    ) -> None:
        self._fields = fields
        self._labels = labels
        self._requires = requires
        self._paths = paths
        self._counts = counts
        self._library = library
        self._cells = {name: _read_cell(name, cell) for name, cell in cells.items() if cell.value is not None}
        self._ops = {name: read_op(name, op) for name, op in ops.items()}

    def kind(self, entry: Entry) -> type[Op]:
        """Return the node's op, once its keys are known to suit it."""
        cls = self._class(entry)
        known = option_names(cls)
        allowed = [*NODE_KEYS, "tune_threshold"] if entry.settings["op"].value == "auto" else NODE_KEYS
        for name, setting in entry.settings.items():
            if name not in known and name not in allowed and setting.value is not None:
                raise setting.error(f"node {entry.path!r} ({cls.name}) has no option {name!r}.{_hint(name, known)}")
        return cls

    def make(self, entry: Entry, size_of: Callable[[Written], int], final_row: Callable[[Written], FinalRow]) -> Op:
        """Return the node's op. The functions give a named value's width, and which of its rows is final."""
        cls = self._class(entry)
        with about(f"node {entry.path!r}"):
            options = {}
            hints = field_types(cast(Any, cls))
            for option in dataclasses.fields(cls):
                if option.init and option.name in entry.settings:
                    setting = entry.settings[option.name]
                    if option.metadata.get("by_class") and isinstance(setting.value, dict):
                        setting = self._in_class_order(setting, _target(entry))
                    elif option.metadata.get("by_class") and setting.value == "balanced":
                        setting = self._balanced(setting, _target(entry))
                    if names := _node_names(option, setting):
                        rows = {key: f"<{final_row(name)}>" for key, name in names.items()}
                        setting = dataclasses.replace(setting, value=rows.get(None) or setting.value | rows)
                    options[option.name] = self._value(hints[option.name], setting, size_of)
                elif option.init and option.default is option.default_factory is dataclasses.MISSING:
                    doc = option.metadata.get("doc", "")
                    raise InputError(f"{cls.name} needs the option {option.name!r}. {doc}".strip(), entry.key)
            if "tune_threshold" in hints and entry.settings["op"].value == "auto":
                options.setdefault("tune_threshold", True)
            if "names" in hints and isinstance(named := entry.settings["input"].value, dict):
                options["names"] = sorted(map(str, named), key=lambda name: name == TARGET)
            try:
                return cls(**options)
            except InputError as error:
                raise InputError(error.message, entry.key_of(error.key)) from None

    def inputs(self, entry: Entry, cls: type[Op]) -> list[Written]:
        """Return what a node reads, but for its `target`, in the order that its op takes."""
        setting = given(entry.settings, "input")
        definition = definition_of(cls)
        inputs = entry.inputs()
        declared: Sequence[str] | None = definition.cell.inputs if definition and not definition.folds else None
        if setting and isinstance(setting.value, dict):
            by_name = dict(zip(map(str, setting.value), inputs, strict=True))
            if cell := given(entry.settings, "cell"):
                declared = (cell.value if isinstance(cell.value, Cell) else self._cell(cell)).inputs
            elif "names" in option_names(cls):
                declared = sorted(by_name, key=lambda name: name == TARGET)
            if declared is None:
                raise setting.error(f"the inputs of node {entry.path!r} ({cls.name}) have no names. Give a list.")
            for name in by_name.keys() - set(declared):
                raise setting.error(f"node {entry.path!r} ({cls.name}) has no input {name!r}.{suggest(name, declared)}")
        elif setting and declared and len(inputs) < len(declared):
            by_name = dict(zip(declared, inputs, strict=False))
        else:
            return inputs
        assert setting and declared
        # An input that is left out is the node or the field of its own name.
        inputs = []
        for name in (name for name in declared if name != TARGET or name in by_name):
            if (
                name not in by_name
                and not setting.scope.holds(name)
                and name not in (*self._fields, *setting.scope.inputs)
            ):
                takes = ", ".join(each for each in declared if each != TARGET)
                raise setting.error(f"node {entry.path!r} ({cls.name}) takes the inputs {takes}, and lacks {name!r}.")
            inputs.append(by_name.get(name) or dataclasses.replace(setting, value=name))
        return inputs

    def _named(self, name: str) -> type[Op] | None:
        if name not in self._ops and (op := self._library.op(name)):
            self._ops[name] = op
        return self._ops.get(name)

    def _class(self, entry: Entry) -> type[Op]:
        setting = given(entry.settings, "op")
        if setting is None:
            for name, other in entry.settings.items():
                if name not in NODE_KEYS and (hint := suggest(name, ("op", "block", "checkpoint"))).endswith("?"):
                    raise other.error(f"node {entry.path!r} has no key {name!r}.{hint}")
            # An override of a misspelt node arrives as a new node with one option.
            hint = suggest(entry.path, set(self._paths) - {entry.path}) if "input" not in entry.settings else ""
            raise InputError(f"there is no node {entry.path!r} with an `op` or a `block`.{hint}", entry.key)
        if isinstance(setting.value, type):  # a cut brings its own
            return setting.value
        name = setting.name(f"the op of {entry.path!r}")
        if name == "auto":
            name = self._loss_for(_target(entry), setting)
        if op := self._named(name):
            return op
        if plugin := self._requires.get(name):
            raise setting.error(
                f"node {entry.path!r} needs the op {name!r} from the plug-in {plugin!r}. A checkpoint never loads "
                f"code by itself: if you trust that file, name it with plugins=[{plugin}]."
            )
        hint = suggest(name, {*OPS, *self._ops, *self._library.names("op")})
        raise setting.error(f"node {entry.path!r} has the op {name!r}, which doesn't exist.{hint}")

    def _value(self, hint: Any, setting: Written, size_of: Callable[[Written], int]) -> Any:
        value = setting.value
        kinds = (hint, *typing.get_args(hint))
        if Cell in kinds and not (value is None and type(None) in kinds):
            return value if isinstance(value, Cell) else self._cell(setting)
        if int in kinds and isinstance(value, str) and (match := SIZE_OF.fullmatch(value)):
            value = round(float(match["times"] or 1) * size_of(dataclasses.replace(setting, value=match["name"])))
        elif int in kinds and isinstance(value, str) and "." in value and value.rpartition(".")[2].isalpha():
            value = self._classes(setting)
        return parse(hint, value, setting.key)

    def _loss_for(self, target: str, op: Written) -> str:
        """Return the name of the loss that suits a field. Numbers that have labels are a flag for each label."""
        if target not in self._fields:
            raise op.error(
                f"`op: auto` is the loss that suits a field, so it needs that `target`.{suggest(target, self._fields)}"
            )
        if self._fields[target].classes is not None:
            return "cross_entropy"
        return "binary_cross_entropy" if target in self._labels else "mse"

    def _balanced(self, weights: Written, field: str) -> Written:
        """Return class weights with which every class weighs as much in all as any other."""
        if not (counts := self._counts.get(field)):
            raise weights.error(f"balanced needs the counts of the classes of {field!r}. Give a weight for each label.")
        return dataclasses.replace(weights, value=[sum(counts) / len(counts) / count for count in counts])

    def _in_class_order(self, weights: Written, field: str) -> Written:
        """Turn a mapping from label to weight into the list that the op takes. A label that is left out has 1."""
        if field not in self._labels:
            hint = suggest(field, self._labels)
            raise weights.error(f"to name labels in class_weights, `target` must be a field that has labels.{hint}")
        by_label = dict.fromkeys(self._labels[field], 1.0)
        for label, weight in weights.entries("class_weights").items():
            if label not in by_label and label in ("True", "False"):  # as YAML reads `true`
                label = next((each for each in by_label if each.lower() == label.lower()), label)
            if label not in by_label:
                raise weight.error(f"{field!r} has no label {label!r} in the training split.{suggest(label, by_label)}")
            by_label[label] = parse(float, weight.value, weight.key)
        return dataclasses.replace(weights, value=list(by_label.values()))

    def _classes(self, setting: Written) -> int:
        name, _, attribute = setting.value.rpartition(".")
        name = dataclasses.replace(setting, value=name).outermost().value
        with_ids = {f"{field}.classes": shape.classes for field, shape in self._fields.items() if shape.classes}
        key = f"{name}.{attribute}"
        if key not in with_ids:
            raise setting.error(f"{key!r} is not the size of a field's vocabulary.{suggest(key, with_ids)}")
        return with_ids[key]

    def _cell(self, setting: Written) -> Cell:
        name = setting.name("cell")
        if name not in self._cells:
            if (written := self._library.open("cell", name)) is None:
                hint = suggest(name, {*self._cells, *self._library.names("cell")})
                raise setting.error(f"there is no cell {name!r} under `cells` or in conf/cell/.{hint}")
            self._cells[name] = _read_cell(name, written)
        return self._cells[name]


def _target(entry: Entry) -> str:
    target = given(entry.settings, "target")
    return str(dataclasses.replace(target, value=target.name("the target")).outermost().value) if target else ""


def nodes_in_options(op: type[Op], entry: Entry) -> list[Written]:
    """Return the nodes that its options name, which become its last inputs."""
    options = [option for option in dataclasses.fields(op) if option.name in entry.settings]
    return [name for option in options for name in _node_names(option, entry.settings[option.name]).values()]


def _node_names(option: "dataclasses.Field[Any]", setting: Written) -> dict[str | None, Written]:
    """Return the nodes that an option names, by key, or under None if its whole value is a name."""
    if "words" not in option.metadata:
        return {}
    items: Sequence[tuple[str | None, Written]]
    items = sorted(setting.entries(option.name).items()) if isinstance(setting.value, dict) else [(None, setting)]
    return {
        key: each for key, each in items if isinstance(each.value, str) and each.value not in option.metadata["words"]
    }


def _read_cell(name: str, cell: Written) -> Cell:
    cell.entries(f"cell {name!r}")
    try:
        return Cell.from_mapping(name, cell.value)
    except InputError as error:
        raise InputError(error.message, f"{cell.key}.{error.key}" if error.key else cell.key) from None


def _hint(name: str, known: list[str]) -> str:
    hint = suggest(name, [*known, *(key for key in NODE_KEYS if key not in ("inputs", "source", "eval_mode"))])
    if not hint.endswith("?") and any(name in option_names(op) for op in all_ops(shipped_only=True).values()):
        hint += f" If it is left over from another op, set `{name}: null`."
    return hint
