"""A node or a use of a block, while the model is expanded."""

from dataclasses import dataclass, field

from runner.graph.specs import Written, given


@dataclass
class Entry:
    path: str
    key: str
    # The spec as written, then each change that an enclosing use of a block makes to it.
    layers: list[Written]
    within: tuple[str, ...] = ()  # the blocks around it
    twin: str | None = None  # its counterpart in the block that an enclosing block shares
    handed_down: dict[str, Written] = field(default_factory=dict)  # the WEIGHT_KEYS of the blocks around it
    # Filled in by expansion:
    settings: dict[str, Written] = field(default_factory=dict)
    changes: dict[str, list[Written]] = field(default_factory=dict)  # to inner nodes, by their names
    owner: str | None = None
    weight_keys: set[str] = field(default_factory=set)  # of each such setting that reaches it, overruled or not
    spread: dict[str, Written] = field(default_factory=dict)  # of a use: its keys that are for the nodes inside

    def is_use(self) -> bool:
        pretrained = given(self.settings, "pretrained") and not given(self.settings, "op")
        return bool(pretrained or given(self.settings, "block") or given(self.settings, "checkpoint"))

    def inputs(self) -> list[Written]:
        setting = given(self.settings, "input")
        return setting.names(f"each input of {self.path!r}") if setting else []

    def key_of(self, name: str | None) -> str:
        """Return the config key to blame for an option, or for a part of one."""
        if not name:
            return self.key
        head, dot, rest = name.partition(".")
        return self.settings[head].key + dot + rest if head in self.settings else f"{self.key}.{name}"
