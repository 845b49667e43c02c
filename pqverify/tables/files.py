"""Reading a file or a DataFrame as a sheet, and writing a table as its name asks."""

import contextlib
import dataclasses
import hashlib
import io
import os
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineError

from pqverify.engine.errors import InputError, LimitError, require_count
from pqverify.tables.delimited import find_header, read_delimited
from pqverify.tables.sheets import MAX_EXACT, Sheet, as_pandas, is_numeric, with_plain_columns

MAX_ROWS = 20_000_000
MAX_CELLS = 500_000_000
MAX_BYTES = 4 * 2**30
_ZIP, _OLD_WORKBOOK, _GZIP = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b"


def _require_within_limits(name: str, rows: int, columns: int) -> None:
    require_count(f"the number of rows in {name}", rows, least=0, most=MAX_ROWS)
    require_count(f"the number of cells in {name}", rows * columns, least=0, most=MAX_CELLS)


def _content(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise LimitError(f"{path} is past the limit of {MAX_BYTES >> 30} GiB")
        if path.is_char_device():
            raise InputError(f"{path} is a device, not a table")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _typed_sheet(name: str, frame: pd.DataFrame) -> Sheet:
    return Sheet(name, with_plain_columns(frame).set_axis(pd.RangeIndex(1, len(frame) + 1)))


def _has_long_codes(column: Any) -> bool:
    """An empty cell would turn whole numbers into floats, in which long codes merge."""
    gappy = pa.types.is_integer(column.type) and column.null_count
    return bool(gappy and column.to_pandas().abs().max() >= MAX_EXACT)


def _holds_bytes(column: Any) -> bool:
    try:
        if column.type in (pa.binary(), pa.large_binary()):
            column.cast(pa.large_string())
    except pa.ArrowInvalid:
        return True
    return False


def _read_parquet(content: bytes, name: str) -> Sheet:
    try:
        file = parquet.ParquetFile(pa.BufferReader(content))
        _require_within_limits(name, file.metadata.num_rows, file.metadata.num_columns)
        table = file.read()
        for position, column in enumerate(table.schema):
            if pa.types.is_nested(column.type):
                raise InputError(f"{name}: column {column.name!r} holds lists or records")
            if _holds_bytes(table[position]):
                raise InputError(f"{name}: column {column.name!r} holds bytes that are not text")
            if pa.types.is_duration(column.type):
                seconds = table[position].to_pandas().dt.total_seconds()
                table = table.set_column(position, column.name, pa.array(seconds))
            elif pa.types.is_decimal(column.type):
                table = table.set_column(position, column.name, table[position].cast("float64"))
            elif pa.types.is_temporal(column.type) or _has_long_codes(table[position]):
                table = table.set_column(position, column.name, table[position].cast("string"))
        frame = table.to_pandas(ignore_metadata=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} is a damaged Parquet file: {error}") from None
    sheet = _typed_sheet(name, frame.loc[:, ~frame.columns.str.startswith("__index_level_")])
    return dataclasses.replace(
        sheet, read_by_pandas=lambda: pd.read_parquet(io.BytesIO(content)).reset_index()
    )


def _read_workbook(content: bytes, name: str, expected: Sequence[Any]) -> Sheet:
    """The worksheet with the most expected names, read as if it were saved as CSV."""
    try:
        if content.startswith(_ZIP):
            parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
            require_count(f"the bytes in {name}", sum(e.file_size for e in parts), most=MAX_BYTES)
        options = {"header": None, "dtype": object, "na_filter": False, "engine": "calamine"}
        worksheets = pd.read_excel(io.BytesIO(content), sheet_name=None, **options)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{name} is a damaged workbook, or another kind of archive: {error}"
        ) from None
    saved = {
        title: each.to_csv(header=False, index=False).encode() for title, each in worksheets.items()
    }
    found = {
        title: header.expected_found
        for title in saved
        if (header := find_header(saved[title], expected))
    }
    if not found:
        raise InputError(f"{name} is empty")
    sheet = read_delimited(saved[title := max(found, key=found.__getitem__)], name, expected, None)
    if len(found) > 1:
        sheet.note(f"of its {len(found)} worksheets, only {title!r} was read")
    above = (sheet.header_row or 1) - 1
    as_saved = partial(pd.read_excel, sheet_name=title, header=above, engine="calamine")
    columns = zip(sheet.cells, worksheets[title].iloc[above + 1 :].items(), strict=False)
    typed = (name for name, (_, cells) in columns if any(type(each) is float for each in cells))
    return dataclasses.replace(
        sheet,
        read_by_pandas=lambda: as_saved(io.BytesIO(content)).dropna(how="all"),
        typed_numbers=frozenset(typed),
    )


def _read_file(path: Path, expected: Sequence[Any], encoding: str | None) -> Sheet:
    if (content := _content(path)).startswith(_GZIP):
        raise InputError(f"{path} is a gzip archive; unpack it")
    if content.startswith((_ZIP, _OLD_WORKBOOK)):
        sheet = _read_workbook(content, str(path), expected)
    elif content.startswith(b"PAR1") and b"\0" in content:
        sheet = _read_parquet(content, str(path))
    else:
        sheet = read_delimited(content, str(path), expected, encoding)
    return dataclasses.replace(sheet, sha256=hashlib.sha256(content).hexdigest())


def read_sheet(source: Any, expected: Sequence[Any], encoding: str | None = None) -> Sheet:
    """`expected` names columns that the header should have, which helps to find it."""
    if isinstance(source := as_pandas(source), pd.DataFrame):
        sheet = dataclasses.replace(_typed_sheet("the table", source), read_by_pandas=source.copy)
    elif isinstance(source, str | os.PathLike):
        sheet = _read_file(Path(source), expected, encoding)
    else:
        raise InputError(f"a table is a path or a DataFrame, not a {type(source).__name__}")
    _require_within_limits(sheet.name, *sheet.cells.shape)
    if not len(sheet.cells):
        raise InputError(f"{sheet.name} is empty: it has no rows below its header")
    for position, (name, column) in enumerate(sheet.cells.items()):
        if name == "" and (column != "").any():
            sheet.note(f"column {position + 1} has no name, and was left out")
    cells = sheet.cells.loc[:, [name != "" for name in sheet.cells]]
    if len(repeated := cells.columns[cells.columns.duplicated()]):
        raise InputError(f"{sheet.header}: two columns are named {repeated[0]!r}")
    return dataclasses.replace(sheet, cells=cells)


_UNWRITTEN_SUFFIXES = (".xlsx", ".xls", ".ods", ".json", ".gz", ".zip")


def require_known_format(path: Path) -> None:
    if path.suffix.lower() in _UNWRITTEN_SUFFIXES:
        raise InputError(f"cannot write {path}: the formats are .csv, .tsv and .parquet")


def _escaped(column: pd.Series) -> pd.Series:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads it."""
    if is_numeric(column):
        return column
    formula = column.str.match(r"\s*[-=+@]|[\t\r]") & ~column.str.fullmatch(r"[-+]\d*\.?\d+")
    return column.mask(formula, "'" + column)


def write_table(columns: dict[str, Any], file: Path, suffix: str) -> None:
    if suffix.lower() in (".parquet", ".pq"):
        pd.DataFrame(columns).to_parquet(file, index=False)
    else:
        delimiter = "\t" if suffix.lower() in (".tsv", ".tab") else ","
        escaped = pd.DataFrame(columns).apply(_escaped)
        escaped.to_csv(file, sep=delimiter, index=False, compression=None)


def is_predictions(path: Path) -> bool:
    """Whether the file has the columns that `predict` writes, and no others."""
    with path.open("rb") as file:
        if (header := file.readline(100)).startswith(b"PAR1"):
            with contextlib.suppress(ValueError):
                return list(parquet.read_schema(path).names) == ["prediction", "selected"]
    return header.replace(b"\t", b",").strip() == b"prediction,selected"
