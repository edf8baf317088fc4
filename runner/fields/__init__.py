"""One collector for each type of field."""

from runner.fields.base import Collector, EmptyCellError, Setting
from runner.fields.ids import Characters, Dependents, Label, Text, TreePart
from runner.fields.numbers import Numbers
from runner.fields.structure import Structure

__all__ = ["COLLECTORS", "Characters", "Collector", "Dependents", "EmptyCellError", "Setting"]

COLLECTORS: dict[str, type[Collector]] = {
    **dict.fromkeys(("class", "category", "root_label"), Label),
    **dict.fromkeys(("text", "tokens", "tags"), Text),
    **dict.fromkeys(("leaves", "node_tokens", "node_labels"), TreePart),
    **dict.fromkeys(("number", "numbers", "image"), Numbers),
    "characters": Characters,
    "tree": Structure,
}
