"""One collector for each type of field."""

from runner.data.collectors.base import Collector, EmptyCellError, Setting
from runner.data.collectors.ids import Characters, Dependents, Label, Text, TreePart
from runner.data.collectors.numbers import Numbers
from runner.data.collectors.structure import Structure

__all__ = ["COLLECTORS", "Characters", "Collector", "Dependents", "EmptyCellError", "Setting"]

COLLECTORS: dict[str, type[Collector]] = {
    **dict.fromkeys(("class", "category", "root_label"), Label),
    **dict.fromkeys(("text", "tokens", "tags"), Text),
    **dict.fromkeys(("leaves", "node_tokens", "node_labels"), TreePart),
    **dict.fromkeys(("number", "numbers", "image"), Numbers),
    "characters": Characters,
    "tree": Structure,
}
