"""Parquet tables. A row's number stands in for its line."""

from collections.abc import Container, Iterator
from itertools import islice
from pathlib import Path
from typing import IO

from ops.base.errors import InputError
from runner.base.files import check_unpacked, open_binary, starts_with
from runner.formats.base import Reader, Row, Writer, utf8
from runner.formats.columns import fold, is_pattern
from runner.formats.results import Results, to_cell

_PANDAS_INDEX = "__index_level_"
_GROUP_CELLS = 500_000


class Parquet(Reader, name="parquet"):
    suffixes = (".parquet", ".pq")
    stand_ins = ("csv", "jsonl", "trees")
    yields_to_suffix = True

    def fits(self, path: Path, labels: Container[str]) -> bool:
        return starts_with(path, b"PAR1")

    def read(self, path: Path) -> Iterator[Row]:
        import pyarrow
        import pyarrow.parquet

        with open_binary(path) as file:
            try:
                table = pyarrow.parquet.ParquetFile(file)
                names = [name for name in table.schema_arrow.names if not name.startswith(_PANDAS_INDEX)]
                self.dialect.columns = names
                wanted = set(map(fold, self.columns))
                if not any(map(is_pattern, self.columns)) and wanted <= set(map(fold, names)):
                    names = [name for name in names if fold(name) in wanted]
                fix = "Save it as CSV or JSON Lines."
                groups = map(table.metadata.row_group, range(table.num_row_groups))
                check_unpacked(path, sum(group.total_byte_size + 8 * group.num_rows for group in groups), fix)
                number = size = 0
                for batch in table.iter_batches(1024, columns=names, use_threads=False):
                    size += batch.nbytes  # the sizes in the metadata count a repeated value once
                    check_unpacked(path, size, fix)
                    yield from enumerate(batch.to_pylist(), number + 1)
                    number += len(batch)
            except InputError:
                raise
            except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
                reason = str(error).partition("\n")[0]
                raise InputError(f"{path}: this is not a Parquet file, or it is damaged ({reason}).") from None


class ParquetWriter(Writer, suffixes=[".parquet", ".pq"]):
    def write(self, results: Results, file: IO[bytes]) -> None:
        import pyarrow
        import pyarrow.parquet

        types = {bool: pyarrow.bool_(), int: pyarrow.int64(), float: pyarrow.float64(), str: pyarrow.string()}
        schema = pyarrow.schema([(utf8(name), types[kind]) for name, kind in results.columns.items()])
        rows = results.rows()
        with pyarrow.parquet.ParquetWriter(file, schema) as writer:
            while batch := list(islice(rows, 1 + _GROUP_CELLS // len(schema))):
                columns = []
                for name, kind in results.columns.items():
                    cells = [row.get(name) for row in batch]
                    columns.append([cell if kind is not str or cell is None else utf8(to_cell(cell)) for cell in cells])
                writer.write_table(pyarrow.table(columns, schema=schema))
