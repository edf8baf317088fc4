"""Writes batches of predictions in the format that an output's suffix names."""

import json
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from ops.base.atomic import replacing
from ops.base.errors import InputError, RunError
from runner.formats.cells import to_cell, to_json
from runner.formats.conllu import COLUMNS as CONLLU_COLUMNS
from runner.formats.layout import CONLLU_LINES, Layout, Record, as_text_column, flatten, to_records
from runner.formats.table import Batch, cells_of, text_array, text_scalar

__all__ = ["WRITERS", "Layout", "Record", "check_output", "flatten", "spreadsheet_text", "to_records", "write"]

_OTHER_PROGRAMS = (".safetensors", ".xlsx", ".xls", ".ods", ".npy", ".npz", ".gz", ".zip")
# These two are read by Python and by Arrow alike.
_FORMULA = "^(?:[\\s\xa0\u3000]*[=+\\-@\uff1d\uff0b\uff0d\uff20]|[\t\r])"
_NUMBER = r"^[-+]?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?$"
_NO_LAYOUT = Layout()

Writer = Callable[[Iterable[Batch], Layout, IO[bytes]], None]


def check_output(path: Path, inputs: Sequence[Path] = ()) -> None:
    """Refuse an output that can't be written, or that would replace one of the `inputs`."""
    if path.suffix.lower() in _OTHER_PROGRAMS:
        raise InputError(f"predictions can't be written as {path.suffix}. Use one of {', '.join(WRITERS)}.", "output")
    if path.is_file() and any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{path} is the input, and would be lost. Name another output file.", "output")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'predictions.csv'}.", "output")


def write(name: Path | str | None, batches: Iterable[Batch], layout: Layout = _NO_LAYOUT) -> None:
    """Write the batches as they come. With no path they are printed; then and for an unknown suffix, as JSON Lines."""
    if name is None:
        for record in _records(batches, layout):
            text = to_json(record)
            if (sys.stdout.encoding or "utf").lower()[:3] != "utf":
                text = re.sub(r"[^\0-\x7f]", lambda match: json.dumps(match[0])[1:-1], text)
            print(_utf8(text).decode())
        return
    path = Path(name).expanduser()
    check_output(path)
    # Replacing would turn a pipe, a device or a link into a plain file.
    in_place = path.is_symlink() or (path.exists() and not path.is_file())
    try:
        with nullcontext(path) if in_place else replacing(path) as target, open(target, "wb") as file:
            WRITERS.get(path.suffix.lower(), _json_lines)(batches, layout, file)
    except (OSError, RunError) as error:
        if not isinstance(cause := error.__cause__ or error, OSError):
            raise
        raise InputError(f"{path} can't be written ({cause.strerror}). Name another output file.", "output") from None


def spreadsheet_text(value: Any) -> str:
    """Return a cell's text, with an apostrophe in front if a spreadsheet would run it as a formula."""
    text = to_cell(value)
    return f"'{text}" if re.match(_FORMULA, text) and not re.fullmatch(_NUMBER, text) else text


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")  # JSON input can hold half a surrogate pair


def _records(batches: Iterable[Batch], layout: Layout) -> Iterator[Record]:
    for batch in batches:
        for start in range(0, len(batch), 1024):
            yield from to_records(batch.slice(start, start + 1024), layout)


def _json_lines(batches: Iterable[Batch], layout: Layout, file: IO[bytes]) -> None:
    file.writelines(_utf8(to_json(record) + "\n") for record in _records(batches, layout))


def _json_array(batches: Iterable[Batch], layout: Layout, file: IO[bytes]) -> None:
    file.write(b"[\n")
    records = enumerate(_records(batches, layout))
    file.writelines(_utf8(",\n" * (index > 0) + to_json(record)) for index, record in records)
    file.write(b"\n]\n")


def _one_line(value: Any) -> str:
    return "" if value is None else re.sub(r"[\t\r\n]", lambda match: repr(match[0])[1:-1], str(value))


def _plain(batches: Iterable[Batch], layout: Layout, file: IO[bytes]) -> None:
    """Write tokens as CoNLL columns, or else a line for each example with its label or its labelled tree."""
    for record in _records(batches, layout):
        rows: list[Any] = [[record[key] for key in layout.summary_keys or record if record.get(key) is not None]]
        if layout.token_keys:
            rows = [*zip(*(record[key] or () for key in layout.token_keys), strict=True), ()]
        file.write(_utf8("".join("\t".join(map(_one_line, row)) + "\n" for row in rows)))


def _conllu(batches: Iterable[Batch], layout: Layout, file: IO[bytes]) -> None:
    """Write the input's own lines if it was CoNLL-U. A label goes to its training column, and probabilities to MISC."""
    if not layout.token_keys:
        raise InputError("CoNLL-U is for predictions on words. Name an output that ends in .csv or .jsonl.", "output")
    for batch in batches:
        originals = cells_of(batch.columns.get(CONLLU_LINES, [None] * len(batch)))
        for record, original in zip(_records([batch], layout), originals, strict=True):
            words = enumerate(record[layout.token_keys[0]] or (), 1)
            lines = original or [f"{number}\t{_one_line(word)}" for number, word in words]
            file.write(_utf8("".join(_conllu_line(line, record, layout) + "\n" for line in lines) + "\n"))


def _conllu_line(line: str, record: Record, layout: Layout) -> str:
    row = line.split("\t") if "\t" in line else line.split()
    if not (row[0].isascii() and row[0].isdigit()):
        return line
    word = int(row[0]) - 1
    row = (row + ["_"] * 10)[:10]
    misc = [] if row[9] == "_" else [row[9]]
    for key, column in layout.token_columns.items():
        if column in CONLLU_COLUMNS[2:9]:
            row[CONLLU_COLUMNS.index(column)] = _one_line(record[key][word])
        else:
            misc.append(f"{key}={_one_line(record[key][word])}")
        if probabilities := record.get(f"{key}_probability"):
            misc.append(f"{key}_probability={probabilities[word]}")
    return "\t".join([*row[:9], "|".join(misc) or "_"])


@contextmanager
def _flat_tables(batches: Iterable[Batch], layout: Layout) -> Iterator[tuple[pa.Schema, bool, Iterator[pa.Table]]]:
    """Give the schema that fits all the batches, whether all their text is ASCII, and the batches in that schema.

    Only the last batch shows those, as JSON input may bring a new column or type, so they wait in a temporary file.
    """
    types: dict[str, pa.DataType] = {}
    is_ascii = True
    sizes = []
    with tempfile.SpooledTemporaryFile(16 << 20) as spool:
        for batch in batches:
            table = flatten(batch, layout)
            for name, column in zip(table.column_names, table.columns, strict=True):
                types[name] = _wider(types.get(name, column.type), column.type)
                is_text = pa.types.is_string(column.type)
                is_ascii &= name.isascii() and not (is_text and pc.all(pc.string_is_ascii(column)).as_py() is False)
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as stream:
                stream.write_table(table)
            sizes.append(spool.write(sink.getvalue()))
        spool.seek(0)
        schema = pa.schema({name: pa.string() if pa.types.is_null(kind) else kind for name, kind in types.items()})
        yield schema, is_ascii, (_in_schema(pa.ipc.open_stream(spool.read(size)).read_all(), schema) for size in sizes)


def _wider(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    kinds = {one, other} - {pa.null()} or {one}
    if len(kinds) == 1:
        return kinds.pop()
    return (
        pa.float64() if all(pa.types.is_integer(each) or pa.types.is_floating(each) for each in kinds) else pa.string()
    )


def _in_schema(table: pa.Table, schema: pa.Schema) -> pa.Table:
    columns = []
    names = set(table.column_names)  # Arrow builds that list anew each time
    for field in schema:
        column = table[field.name] if field.name in names else pa.nulls(len(table))
        columns.append(as_text_column(column) if field.type == pa.string() else column.cast(field.type, safe=False))
    return pa.table(columns, schema=schema)


def _parquet(batches: Iterable[Batch], layout: Layout, file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    with _flat_tables(batches, layout) as (schema, _, tables):
        texts = [field.name for field in schema if field.type == pa.string()]
        # With a small limit, a column whose texts all differ gives up its dictionary early, which halves the time.
        with ParquetWriter(file, schema, use_dictionary=texts, dictionary_pagesize_limit=1 << 15) as writer:
            for table in tables:
                writer.write_table(table)


def _delimited(delimiter: str) -> Writer:
    def write_rows(batches: Iterable[Batch], layout: Layout, file: IO[bytes]) -> None:
        with _flat_tables(batches, layout) as (schema, is_ascii, tables):
            file.write(b"" if is_ascii else _utf8("\ufeff"))  # without the mark, Excel takes UTF-8 for Windows-1252
            if schema.names:
                _write_lines([text_array([name]) for name in schema.names], delimiter, file)
            for table in tables:
                _write_lines(table.columns, delimiter, file)

    return write_rows


def _write_lines(columns: Sequence[Any], delimiter: str, file: IO[bytes]) -> None:
    """Arrow's own CSV writer would put quotes around every text."""
    nothing, quote = text_scalar(""), text_scalar('"')
    texts = []
    for column in columns:
        text = as_text_column(column).fill_null(nothing)
        special = f'["\r\n{delimiter}]' + "|^$" * (len(columns) == 1)
        if column.type == pa.string() and pc.any(pc.match_substring_regex(text, f"{_FORMULA}|{special}")).as_py():
            is_formula = pc.match_substring_regex(text, _FORMULA)
            if pc.any(is_formula).as_py():
                is_formula = pc.and_not(is_formula, pc.match_substring_regex(text, _NUMBER))
                text = pc.if_else(is_formula, pc.binary_join_element_wise(text_scalar("'"), text, nothing), text)
            needs_quotes = pc.match_substring_regex(text, special)
            if pc.any(needs_quotes).as_py():
                quoted = pc.binary_join_element_wise(quote, pc.replace_substring(text, '"', '""'), quote, nothing)
                text = pc.if_else(needs_quotes, quoted, text)
        texts.append(text)
    rows = pc.binary_join_element_wise(*texts, text_scalar(delimiter)).to_pylist()
    file.write("\r\n".join([*rows, ""]).encode() if rows else b"")


WRITERS: dict[str, Writer] = {
    ".csv": _delimited(","),
    ".tsv": _delimited("\t"),
    ".jsonl": _json_lines,
    ".json": _json_array,
    ".parquet": _parquet,
    ".pq": _parquet,
    ".txt": _plain,
    ".conll": _plain,
    ".trees": _plain,
    ".conllu": _conllu,
}
