"""Writing a table in the format that its name asks for."""

import contextlib
from pathlib import Path

import pandas as pd
from pyarrow import parquet

from pqverify.engine.errors import InputError
from pqverify.tables.columns import is_numeric

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".gz", ".zip")


def require_known_format(path: Path) -> None:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"cannot write {path}: the formats are .csv, .tsv and .parquet")


def _inert(column: pd.Series) -> pd.Series:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads it."""
    if is_numeric(column):
        return column
    formula = column.str.match(r"\s*[-=+@]|[\t\r]") & ~column.str.fullmatch(r"[-+]\d*\.?\d+")
    return column.mask(formula, "'" + column)


def write_table(table: pd.DataFrame, file: Path, suffix: str) -> None:
    if suffix.lower() in (".parquet", ".pq"):
        table.to_parquet(file, index=False)
    else:
        delimiter = "\t" if suffix.lower() in (".tsv", ".tab") else ","
        inert = pd.DataFrame({name: _inert(column) for name, column in table.items()})
        inert.to_csv(file, sep=delimiter, index=False, compression=None)


def is_predictions(path: Path) -> bool:
    """Whether the file has the columns that `predict` writes, and no others."""
    with path.open("rb") as file:
        if (header := file.readline(100)).startswith(b"PAR1"):
            with contextlib.suppress(ValueError):
                return list(parquet.read_schema(path).names) == ["prediction", "selected"]
    return header.replace(b"\t", b",").strip() == b"prediction,selected"
