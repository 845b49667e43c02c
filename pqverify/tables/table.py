"""A user's labelled rows, and slices of them in the user's terms, as conditions on columns."""

import hashlib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from pqverify.engine.arrays import Floats, Integers, Mask
from pqverify.engine.exactness import as_decimal
from pqverify.engine.guard import Fault
from pqverify.engine.options import required
from pqverify.engine.seeds import derive_rng
from pqverify.engine.witnesses import without_local_paths
from pqverify.tables.columns import ColumnReader
from pqverify.tables.dates import are_iso_dates, seconds_of
from pqverify.tables.files import read_sheet
from pqverify.tables.sheets import (
    MAX_EXACT,
    find_column,
    has_long_codes,
    is_numeric,
    label_key,
    name_key,
)

_MAX_DEFAULT_SIZE = 1000
_NUMBER = re.compile(r"(?<![\w.])\d+\.\d*(?:e[-+]?\d+)?|(?<![\w.])\d{3,}")


@dataclass(frozen=True)
class Column:
    """As a float, a text cell is its position in `categories`, and a date is seconds since 1970."""

    name: Any
    categories: list[str] | None = None
    dated: bool = False


def _as_floats(name: Any, cells: pd.Series) -> tuple[Column, Any]:
    if is_numeric(cells) and not has_long_codes(cells):
        return Column(name), cells.to_numpy(float, na_value=np.nan)
    codes, distinct = pd.factorize(cells)
    texts = pd.Index(distinct).astype(str)
    if are_iso_dates(texts):
        return Column(name, dated=True), np.append(seconds_of(texts), np.nan)[codes]
    return Column(name, texts.tolist()), np.where(codes < 0, np.nan, codes)


class Table:
    """`points` has NaN for an empty cell. `codes` are positions in `classes`, which are sorted.

    The search sees half of the rows, and the others are `held_back` to confirm what it finds.
    Which rows those are, and the `digest`, do not depend on the order of rows or columns.
    `readings` are other ways to read the same file, on which a model may have been fitted.
    `notes` say what was skipped or assumed in reading it.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        labels: pd.Series,
        readings: Sequence[pd.DataFrame] = (),
        notes: Sequence[str] = (),
    ) -> None:
        self.frame, self.readings, self.names, self.notes = frame, readings, list(frame), notes
        self.columns, cells = zip(*(_as_floats(*each) for each in frame.items()), strict=True)
        self.points: Floats = np.array(cells, dtype=float).T
        codes, classes = pd.factorize(labels, sort=True)
        self.codes: Integers = codes
        self.classes = np.asarray(classes)
        hashes = self._row_hashes()
        order = np.argsort(hashes, kind="stable")
        self.digest = hashlib.blake2b(hashes[order].tobytes(), digest_size=16).hexdigest()
        self.shuffled: Integers = order[derive_rng(self.digest).permutation(len(self))]
        self.held_back: Mask = np.zeros(len(self), dtype=bool)
        self.held_back[self.shuffled[: len(self) // 2]] = True

    def __len__(self) -> int:
        return len(self.points)

    @property
    def default_size(self) -> int:
        """That of a training sample, unless the user gives one."""
        return min(len(self) // 2, _MAX_DEFAULT_SIZE)

    @property
    def notes_in_words(self) -> str:
        """Sentences for the end of a promise."""
        return "".join(f" Note: {each}." for each in self.notes)

    def min_rows(self, share: float) -> int:
        """The fewest rows that make up this share of the table."""
        return math.ceil(as_decimal(share) * len(self))

    @property
    def by_name(self) -> list[int]:
        """The positions of the columns, in the order of their names."""
        return sorted(range(len(self.names)), key=lambda each: name_key(self.names[each]))

    def _row_hashes(self) -> Any:
        labels = np.array([label_key(each) for each in self.classes], dtype=object)
        parts = [pd.util.hash_array(labels)[self.codes]]
        for position in self.by_name:
            cells, texts = self.points[:, position], self.columns[position].categories
            if texts is None:  # Readers of text may differ in the last digits of a float.
                mantissas, exponents = np.frexp(np.nan_to_num(cells, nan=np.pi))
                parts.append(np.ldexp(mantissas.round(10), exponents) + 0.0)
            else:
                hashed = pd.util.hash_array(np.array([*texts, ""], dtype=object))
                parts.append(hashed[np.nan_to_num(cells, nan=-1).astype(int)])
        rows = pd.DataFrame(dict(enumerate(parts)))
        return pd.util.hash_pandas_object(rows, index=False).to_numpy()

    def redacted(self, fault: Fault) -> Fault:
        """Libraries quote the cells that they stumble on, so only a traceback's frames are kept."""
        message = self.without_cells(fault.message)
        if not fault.traceback:  # Of our own messages, only that on a wrong label quotes a value.
            return fault._replace(message=message) if fault.kind == "labels" else fault
        frames = re.findall(
            r'^(?:Traceback .*|  File ".*(?:\n    .*)?)\n', fault.traceback, re.MULTILINE
        )
        return Fault(fault.kind, message, "".join([*frames, message]))

    def without_cells(self, message: str) -> str:
        """An error message of the model's, with what may be a cell of the table blanked out."""
        cells = (cell for each in self.columns for cell in each.categories or ())
        # A message may quote a cell as it is, or with its line breaks and backslashes escaped.
        forms = (form for cell in cells for form in (cell, repr(cell)[1:-1], ascii(cell)[1:-1]))
        words = {form for form in forms if form in message}
        for word in sorted(filter(str.strip, words), key=len, reverse=True):
            message = re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", "<cell>", message)
        return _NUMBER.sub("<number>", re.sub(r"\d{4}-\d\d-\d\d", "<date>", message))


def read_table(
    options: Mapping[str, Any],
    labels: Literal["classes", "reals", "none"],
    *,
    with_readings: bool = False,
) -> Table:
    """The option `data` of an audit, read as its other options say."""
    if isinstance(options["data"], Table):
        return options["data"]
    label = options.get("label") if labels == "none" else required(options, "label")
    named = [] if label is None else [label]
    sheet = read_sheet(options["data"], named, options.get("encoding"))
    reader, text = ColumnReader(sheet, options.get("decimal")), options.get("text", ())
    if labels == "none":
        y = pd.Series(0, reader.sheet.cells.index)
    else:
        y = reader.labels(label, text) if labels == "classes" else reader.numbers(label)
    X = reader.features([*named, *options.get("ignore", ())], text)
    notes = [each.replace(sheet.name, without_local_paths(sheet.name)) for each in sheet.notes]
    return Table(X, y, sheet.other_readings(X) if with_readings else (), notes)


MAX_CONDITIONS = 3
NUMBER_TESTS, DATE_TESTS, TEXT_TESTS = ("<=", ">"), ("<", ">="), ("=", "!=")
GAP_TESTS = ("is empty", "is not empty")
_ORDERS = {"<=": np.less_equal, ">": np.greater, "<": np.less, ">=": np.greater_equal}


def tests_for(column: Column) -> tuple[str, str]:
    return DATE_TESTS if column.dated else NUMBER_TESTS if column.categories is None else TEXT_TESTS


class Condition(NamedTuple):
    """`value` is a cut, or a category's position. An empty cell meets only "is empty"."""

    column: int
    test: str
    value: float = 0.0

    @property
    def is_cut(self) -> bool:
        return self.test in _ORDERS

    def holds(self, points: Floats) -> Mask:
        cells = points[:, self.column]
        if self.test in GAP_TESTS:
            return np.asarray(np.isnan(cells) == (self.test == GAP_TESTS[0]))
        if self.is_cut:
            return np.asarray(_ORDERS[self.test](cells, self.value))
        return np.asarray(((cells == self.value) == (self.test == "=")) & ~np.isnan(cells))

    def saved(self, table: Table) -> dict[str, Any]:
        """By column name, so that it outlives a reordering of the columns."""
        column, value = table.columns[self.column], self.value
        shown: Any = int(value) if float(value).is_integer() and abs(value) < MAX_EXACT else value
        if self.test in GAP_TESTS:
            shown = None
        elif column.categories is not None:
            shown = column.categories[int(value)]
        elif column.dated:
            shown = str(pd.Timestamp(value, unit="s")).removesuffix(" 00:00:00")
        return {"column": str(column.name), "test": self.test, "value": shown}

    @classmethod
    def restored(cls, saved: dict[str, Any], table: Table) -> Self:
        position, test = find_column(saved["column"], table.names, "the table"), saved["test"]
        column, value = table.columns[position], saved["value"]
        if test in GAP_TESTS:
            return cls(position, test)
        if test in tests_for(column) or (column.dated and test in TEXT_TESTS):
            if column.categories is not None:
                value = column.categories.index(value)
            if math.isfinite(value := seconds_of([value])[0] if column.dated else value):
                return cls(position, test, float(value))
        raise ValueError(f"{saved['column']} {test} {saved['value']!r} does not fit that column")


Slice: TypeAlias = tuple[Condition, ...]


def as_slice(conditions: Iterable[Sequence[Any]]) -> Slice:
    """From lists, as JSON holds them."""
    return tuple(Condition(*each) for each in conditions)


def members(conditions: Slice, points: Floats) -> Mask:
    inside = np.ones(len(points), dtype=bool)
    for condition in conditions:
        inside &= condition.holds(points)
    return inside


def slice_in_words(conditions: Slice, table: Table) -> str:
    words = [
        "{column} {test}".format(**each) + f" {each['value']!r}" * (each["value"] is not None)
        for each in (condition.saved(table) for condition in conditions)
    ]
    return f"rows with {' and '.join(words)}" if words else "all rows"
