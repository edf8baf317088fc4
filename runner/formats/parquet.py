"""Parquet tables. A row's number stands in for its line."""

from collections.abc import Iterator
from pathlib import Path

from ops.base.errors import InputError
from runner.base.files import check_unpacked, open_binary
from runner.formats.base import Reader, Row
from runner.formats.columns import fold, is_pattern

_PANDAS_INDEX = "__index_level_"


class Parquet(Reader, name="parquet"):
    suffixes = (".parquet", ".pq")

    def read(self, path: Path) -> Iterator[Row]:
        import pyarrow
        import pyarrow.parquet

        with open_binary(path) as file:
            try:
                table = pyarrow.parquet.ParquetFile(file)
                names = [name for name in table.schema_arrow.names if not name.startswith(_PANDAS_INDEX)]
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
