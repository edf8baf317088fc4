"""Parallel files, in which line n of one goes with line n of the other."""

import re
from collections.abc import Iterator
from pathlib import Path

from ops.base.errors import InputError
from runner.base.text import lines
from runner.formats.base import Reader, Row


class ParallelFiles(Reader, name="parallel"):
    """A column is the part of a file's name that tells it from its partners, as `en` and `de` are in `train.en`."""

    def read(self, path: Path) -> Iterator[Row]:
        paths = self._partners(path)
        texts = {column: list(lines(self.text(each))) for column, each in paths.items()}
        for own in texts.values():
            while own and not own[-1].strip():
                own.pop()
        if len({len(own) for own in texts.values()}) > 1:
            counts = " and ".join(f"{paths[column]} has {len(own):,} lines" for column, own in texts.items())
            raise InputError(f"{counts}. Parallel files need the same number, or pairs would be mixed up.")
        rows = enumerate(zip(*texts.values(), strict=True), 1)
        return ((number, dict(zip(texts, row, strict=True))) for number, row in rows)

    def files(self, path: Path) -> list[Path]:
        return list(self._partners(path).values())

    def _partners(self, path: Path) -> dict[str, Path]:
        columns = list(dict.fromkeys(self.columns))
        if len(columns) == 1:
            return {columns[0]: path}
        marks = list(re.finditer(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, columns))})(?![^\W_])", path.name))
        if not marks:
            raise InputError(
                f"{path}: its name holds neither {' nor '.join(map(repr, columns))}, so its partner can't be found. "
                "For train.en and train.de, set the fields' columns to en and de.",
                "data.fields",
            )
        start, stop = marks[-1].span()
        return {column: path.with_name(path.name[:start] + column + path.name[stop:]) for column in columns}
