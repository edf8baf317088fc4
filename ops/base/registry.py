"""The tables in which ops, formats, field types and metrics are found by name."""

from typing import Any, ClassVar, TypeVar

T = TypeVar("T")


class Registry(dict[str, type[T]]):
    every: ClassVar[list["Registry[Any]"]] = []  # so that a plug-in that fails can be taken out of them all

    def __init__(self) -> None:
        super().__init__()
        self.replaced: list[tuple[str, type[T] | None]] = []  # each name as it was given, with what had it before
        Registry.every.append(self)

    def add(self, name: str, entry: type[T]) -> None:
        self.replaced.append((name, self.get(name)))
        self[name] = entry
