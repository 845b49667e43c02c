"""A table as it was saved, and the matching of names that were typed in different ways."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pqverify.engine.errors import InputError, unknown_name

GAPS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", *"?-–—.")
# This is "str" from pandas 3 on. Before that, "str" turns an empty cell into a word.
TEXT = (
    pd.StringDtype("pyarrow_numpy")
    if pd.__version__.startswith("2.2.")
    else pd.StringDtype("pyarrow", np.nan)
)


MAX_EXACT = 2**53
"""Whole numbers of this size may merge as floats, so they are read as codes."""


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "biuf"


def has_long_codes(column: pd.Series) -> bool:
    return column.dtype.kind in "iu" and bool(column.abs().max() >= MAX_EXACT)


def as_pandas(table: Any) -> Any:
    """A polars frame or an Arrow table as a DataFrame, and anything else as it is."""
    return table.to_pandas() if hasattr(table, "to_pandas") else table


def _plain(column: pd.Series) -> pd.Series:
    """Numbers and times in the types that numpy has for them."""
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind in "mMO":
        column = pa.array(column).to_pandas().set_axis(column.index).rename(column.name)
    if column.dtype != object:
        return column
    kind = pd.api.types.infer_dtype(column)
    if kind == "mixed" and any(isinstance(each, list | np.ndarray) for each in column):
        raise InputError(f"column {column.name!r} holds lists")
    if kind not in ("decimal", "floating", "integer", "mixed-integer-float"):
        return column
    values = column.where(column.notna(), np.nan).astype(float)
    return values if kind == "floating" or not values.abs().max() >= MAX_EXACT else column


def with_plain_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Drivers of databases give numbers as objects, which would be taken for categories."""
    for position, dtype in enumerate(frame.dtypes):
        if dtype == np.dtype(object) or isinstance(dtype, pd.ArrowDtype):
            column = frame.iloc[:, position]
            if (plain := _plain(column)) is not column:
                frame = frame.copy(deep=False)
                frame.isetitem(position, plain)
    return frame


def name_key(name: Any) -> str:
    plain = unicodedata.normalize("NFKC", str(name)).casefold()
    return re.sub(r"[\s_\u200b\ufeff]+", "", plain)


def label_key(label: Any) -> str:
    return re.sub(r"^(-?\d+)\.0$", r"\1", name_key(label))


def matches(wanted: Any, known: Sequence[Any], key: Callable[[Any], str] = name_key) -> list[int]:
    """The positions of what equals `wanted`, or else of what is spelled like it."""
    equal = [position for position, each in enumerate(known) if each == wanted]
    return equal or [position for position, each in enumerate(known) if key(each) == key(wanted)]


def find_column(wanted: Any, names: Sequence[Any], place: str) -> int:
    found = matches(wanted, names)
    if not found:
        raise InputError(f"{place}: {unknown_name('column', wanted, map(str, names))}")
    if len(found) > 1:
        both = " and ".join(repr(names[each]) for each in found[:2])
        raise InputError(f"{place}: {wanted!r} could mean either of the columns {both}")
    return found[0]


def find_columns(wanted: Iterable[Any], names: Sequence[Any], place: str) -> list[int]:
    """As `find_column`, and no column serves twice."""
    owners: dict[int, Any] = {}
    for each in wanted:
        if owners.setdefault(position := find_column(each, names, place), each) != each:
            raise InputError(f"{place}: one column matches both {owners[position]!r} and {each!r}")
    return list(owners)


@dataclass(frozen=True)
class Sheet:
    """The index of `cells` has each row's number, as a spreadsheet would show it.

    `delimiter` is empty if the source stores types. `notes` gathers what was skipped or assumed.
    `read_by_pandas` reads the same source as a user's own code would. `sha256` is that of the file,
    if there is one. `typed_numbers` are a workbook's columns with numeric cells, whose decimal mark
    is a point in every locale.
    """

    name: str
    cells: pd.DataFrame
    delimiter: str = ""
    header_row: int | None = None
    notes: list[str] = field(default_factory=list)
    read_by_pandas: Callable[[], pd.DataFrame] | None = None
    sha256: str = ""
    typed_numbers: frozenset[Any] = frozenset()

    def other_readings(self, ours: pd.DataFrame) -> list[pd.DataFrame]:
        """The same columns as pandas gives them, and with only our numbers kept."""
        if self.read_by_pandas is None:
            return []
        try:
            theirs = self.read_by_pandas()
            theirs = theirs.iloc[: len(ours), find_columns(ours, list(theirs), self.header)]
            theirs = theirs.set_axis(ours.columns, axis=1).set_axis(ours.index)
        except ValueError:  # pandas cannot read the file, or finds other rows or columns in it.
            return []
        mixed = theirs.copy()
        numbers = list(ours.select_dtypes(["number", "bool"]))
        mixed[numbers] = ours[numbers]
        return [] if theirs.equals(ours) else [theirs, mixed]

    @property
    def header(self) -> str:
        return f"{self.name}, header in row {self.header_row}" if self.header_row else self.name

    def column(self, wanted: Any) -> pd.Series:
        return self.cells.iloc[:, find_column(wanted, list(self.cells), self.header)]

    def fault(self, column: pd.Series, wrong: Any, problem: str) -> InputError:
        """An error for the first of the `wrong` cells, whose value fills {} in `problem`."""
        rows = column.index[wrong]
        others = f" ({len(rows):,} such rows)" * (len(rows) > 1)
        value = repr(str(column[rows[0]])[:60])
        place = f"{self.name}, row {rows[0]}, column {column.name!r}{others}"
        return InputError(f"{place}: {problem.replace('{}', value)}")

    def note(self, message: str) -> None:
        self.notes.append(f"{self.name}: {message}")
