"""Parquet tables. A row's number stands in for its line."""

from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from ops.base.errors import InputError
from runner.base import files
from runner.base.files import open_binary, starts_with
from runner.formats.base import Reader
from runner.formats.columns import fold, is_pattern
from runner.formats.frames import ROWS_AT_ONCE, arrow_batches, column_names
from runner.formats.table import Batch

_ROWS_MEASURED = 2048
_MOST_HELD = 32 << 20  # bytes


class Parquet(Reader, name="parquet"):
    suffixes = (".parquet", ".pq")
    stand_ins = ("csv", "jsonl", "trees")
    yields_to_suffix = True

    def fits(self, path: Path, labels: Container[str]) -> bool:
        return starts_with(path, b"PAR1")

    def batches(self, path: Path) -> Iterator[Batch]:
        with open_binary(path) as file:
            try:
                yield from arrow_batches(self._tables(file, path), self.periods)
            except InputError:
                raise
            except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
                reason = str(error).partition("\n")[0]
                raise InputError(f"{path}: this is not a Parquet file, or it is damaged ({reason}).") from None

    def _tables(self, file: Any, path: Path) -> Iterator[pa.Table]:
        from pyarrow.parquet import ParquetFile

        parquet = ParquetFile(file, pre_buffer=False)
        names = column_names(parquet.schema_arrow)
        self.dialect.columns = list(names.values())
        requested = set(map(fold, self.columns))
        is_enough = requested and not any(map(is_pattern, self.columns)) and requested <= set(map(fold, names.values()))
        # An index of times is named to differ from the other columns, so with one they are all read.
        if is_enough and all(stored == name or fold(name) not in requested for stored, name in names.items()):
            names = {stored: name for stored, name in names.items() if fold(name) in requested}
        limit = max(files.ALWAYS_UNPACKED, files.MAX_RATIO * path.stat().st_size)
        size = 0
        held: list[pa.RecordBatch] = []
        # The sizes in the metadata count a repeated value once, so the size is measured a few rows at a time.
        for piece in parquet.iter_batches(_ROWS_MEASURED, columns=list(names), use_threads=False):
            size += piece.nbytes
            if size > limit:
                raise InputError(
                    f"{path}: the columns that are read unpack to more than {limit >> 20:,} MB, the limit for a file "
                    "of its size. Save it without compression, or as CSV."
                )
            held.append(piece)
            if len(held) * _ROWS_MEASURED >= ROWS_AT_ONCE or len(held) * piece.nbytes > _MOST_HELD:
                yield pa.Table.from_batches(held).combine_chunks()
                held = []
        if held:
            yield pa.Table.from_batches(held).combine_chunks()
