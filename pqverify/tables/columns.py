"""Giving each column its type: from its cells in a training table, and to match in a test table.

Numbers are read as they are typed, with decimal commas, grouped digits, percent and currency signs.
"""

import contextlib
import dataclasses
import re
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pqverify.engine.errors import InputError
from pqverify.tables.dates import as_iso_dates
from pqverify.tables.sheets import (
    GAPS,
    MAX_EXACT,
    TEXT,
    Sheet,
    find_columns,
    is_numeric,
    label_key,
    matches,
)

_SPACES, _CURRENCY = " \u00a0\u202f\u2009'’", "[$€£¥]"
_OTHER_MARK = {".": ",", ",": "."}
_SAMPLE = 5000


def _pattern(mark: str) -> str:
    """That of a number with this decimal mark. The other mark, or a space, may group digits."""
    grouped = rf"[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACES}]\d{{2,3}})*"
    whole = rf"(?:\d+|{grouped}[{_OTHER_MARK[mark]}{_SPACES}]\d{{3}})"
    return rf"[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?%?"


def _bare(cells: pd.Series) -> pd.Series:
    """With no currency sign, and with a leading minus for brackets or a trailing one."""
    cells = cells.str.replace("−", "-").str.replace(r"^\((.*)\)$|^(.+)-$", r"-\1\2", regex=True)
    around = f"[{_SPACES}]?"
    cells = cells.str.replace(f"{around}{_CURRENCY}{around}", "", regex=True)
    return cells.str.replace(f"{around}%$", "%", regex=True)


def _cast(cells: pd.Series) -> pd.Series:
    values = pa.array(cells).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return pd.Series(values, cells.index, name=cells.name)


def _read(cells: pd.Series, mark: str) -> pd.Series:
    with contextlib.suppress(pa.ArrowInvalid):  # Most columns need no more than this.
        if mark == ".":
            return _cast(cells)
        if not cells.str.contains(".", regex=False).any():
            return _cast(cells.str.replace(",", "."))
    positions, distinct = pd.factorize(cells, use_na_sentinel=False)
    values = _read_typed(pd.Series(distinct), mark).to_numpy()[positions]
    return pd.Series(values, cells.index, name=cells.name)


def _read_typed(cells: pd.Series, mark: str) -> pd.Series:
    cells = _bare(cells)
    cells = cells.where(cells.str.fullmatch(_pattern(mark)))
    digits = cells.str.replace(f"[{_OTHER_MARK[mark]}{_SPACES}%]", "", regex=True)
    return _cast(digits.str.replace(mark, ".")) / np.where(cells.str.endswith("%"), 100, 1)


class Numerals:
    """The numbers of one sheet. A column that could have either mark follows the others.

    `unread` are the columns that are not read as numbers, and so have no say in that.
    """

    def __init__(self, sheet: Sheet, decimal: str | None) -> None:
        if decimal not in (None, *_OTHER_MARK):
            raise InputError(f"the decimal mark is '.' or ',', not {decimal!r}")
        self._sheet, self._decimal = sheet, decimal
        self.unread: set[Any] = set()

    def __call__(self, cells: pd.Series) -> tuple[pd.Series, pd.Series]:
        """Floats, with NaN for a gap or for what is no finite number; and which are the latter."""
        cells = cells.mask(cells.isin(GAPS))
        is_typed = cells.name in self._sheet.typed_numbers
        values = _read(cells, "." if is_typed else self._decimal or self._mark(cells))
        values = values.where(np.isfinite(values))
        return values, values.isna() & cells.notna()

    @staticmethod
    def _votes(cells: pd.Series) -> tuple[Counter[str], pd.Series]:
        """How many cells can only have each mark, and the cells that could have either."""
        marked = cells.str.contains(".", regex=False) | cells.str.contains(",", regex=False)
        sample = cells[marked].head(_SAMPLE)
        point, comma = (_bare(sample).str.fullmatch(_pattern(mark)) for mark in ".,")
        if 2 * (point | comma).sum() < len(sample):
            return Counter(), sample[:0]
        votes = Counter({".": (point & ~comma).sum(), ",": (comma & ~point).sum()})
        return +votes, sample[point & comma]

    @cached_property
    def _marks_by_column(self) -> dict[Any, set[str]]:
        return {
            name: set(self._votes(cells)[0])
            for name, cells in self._sheet.cells.items()
            if cells.dtype == TEXT and name not in self._sheet.typed_numbers
        }

    def _mark(self, cells: pd.Series) -> str:
        votes, either = self._votes(cells)
        if votes or either.empty:
            return max(".,", key=votes.__getitem__)
        read = (marks for name, marks in self._marks_by_column.items() if name not in self.unread)
        if len(elsewhere := set[str]().union(*read)) == 1:
            note = f"column {cells.name!r} was read with decimal commas, as another column has them"
            is_surprising = elsewhere == {self._sheet.delimiter}
            if is_surprising and not any(note in each for each in self._sheet.notes):
                self._sheet.note(note)
            return min(elsewhere)
        if self._sheet.delimiter != ";" and not either.str.contains(",").any():
            return "."
        raise self._sheet.fault(
            either,
            slice(1),
            "{} could have decimals or thousands; give `decimal`, or save it without "
            "thousands separators and with commas between the cells",
        )


MAX_CLASSES = 1000
_TRUTHS = ("true", "false")
_MOSTLY, _FEW_VALUES, _PROBE_ROWS = 0.8, 10, 1000
_FEW_CLASSES = 20
# Labels such as 007, 5%, $3, 1E2, 1- and (1) are more likely names than numbers.
_NO_PLAIN_NUMBER = rf"^0\d|%|{_CURRENCY}|^\d+[eE]\d|\d-$|^\("
_NOTE_WIDTH = 200
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totaal|totale):?", re.IGNORECASE)


def _as_text(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "bf":
        column = _narrowed(column.astype(float)).astype(TEXT).str.removesuffix(".0")
    text = column.astype(TEXT)
    return text.mask(text == "")


def _narrowed(values: pd.Series) -> pd.Series:
    """As integers, if that loses nothing."""
    whole = ((values % 1 == 0) & (values.abs() < MAX_EXACT)).all()
    return values.astype(np.int64) if whole else values


def _truths(cells: pd.Series) -> pd.Series | None:
    """The column as 1 and 0, if it holds only true, false and gaps."""
    known = cells[~cells.isin(GAPS)]
    for part in (known.head(_PROBE_ROWS), known):
        if part.empty or not part.str.lower().isin(_TRUTHS).all():
            return None
    values = (known.str.lower() == "true").reindex(cells.index)
    return values if len(known) == len(cells) else values.astype(float)


def _ends_in_its_sum(cells: pd.Series, numerals: Numerals) -> bool:
    values = cells if is_numeric(cells) else numerals(cells.astype(TEXT).fillna(""))[0]
    values = values.to_numpy(float, na_value=np.nan)
    terms = np.nan_to_num(values[:-1])
    return bool(np.count_nonzero(terms) > 2 and np.isclose(terms.sum(), values[-1]))


def _ends_in_totals(sheet: Sheet, numerals: Numerals) -> bool:
    """Whether the last row has a word such as "Total", and sums or unusual empty cells.

    With no such word, it needs the empty cells, and either several sums or nothing but one.
    """
    last, above = sheet.cells.iloc[-1], sheet.cells.iloc[:-1]
    named = any(
        _TOTAL.fullmatch(str(cell)) and cell not in set(above[name]) for name, cell in last.items()
    )
    gaps = [name for name, cell in last.items() if pd.isna(cell) or cell == ""]
    has_gaps = any(not (above[each].isna() | above[each].eq("")).any() for each in gaps)
    if named == has_gaps:
        return named
    sums = sum(_ends_in_its_sum(cells, numerals) for _, cells in sheet.cells.items())
    return sums > 0 and (named or sums > 1 or len(gaps) + sums == len(last))


class ColumnReader:
    """`sheet` is the one given, less a row of totals. `date_formats` are those read so far."""

    def __init__(self, sheet: Sheet, decimal: str | None = None) -> None:
        self._numerals, self.date_formats = Numerals(sheet, decimal), dict[Any, str | None]()
        if _ends_in_totals(sheet, self._numerals):
            sheet.note(f"row {sheet.cells.index[-1]} holds totals, and was left out")
            sheet = dataclasses.replace(sheet, cells=sheet.cells.iloc[:-1])
        self.sheet = sheet

    def features(self, leave_out: Sequence[Any], text: Sequence[Any] = ()) -> pd.DataFrame:
        sheet = self.sheet
        left_out, texts = ({sheet.column(each).name for each in both} for both in (leave_out, text))
        self._numerals.unread = left_out | texts
        columns = {
            name: _as_text(cells) if name in texts else self._inferred(cells)
            for name, cells in sheet.cells.items()
            if name not in left_out
        }
        words = [name for name, cells in columns.items() if cells.dtype == TEXT]
        for name in (each for each in words if each not in texts):
            if dates := as_iso_dates(columns[name], sheet):
                columns[name], self.date_formats[name] = dates
        categories = [each for each in words if each not in self.date_formats]
        for kind, names in (("categories", categories), ("dates", self.date_formats)):
            if listed := textwrap.shorten(", ".join(map(str, names)), _NOTE_WIDTH):
                sheet.note(f"read as {kind}: {listed}")
        if not columns:
            raise InputError(f"{sheet.header}: no column is left to learn from")
        return pd.DataFrame(columns, copy=False)

    def features_like(
        self, train: pd.DataFrame, date_formats: Mapping[Any, str | None] | None = None
    ) -> pd.DataFrame:
        cells, columns = self.sheet.cells, {}
        positions = find_columns(train, list(cells), self.sheet.header)
        numeric = np.compress([is_numeric(each) for _, each in train.items()], positions)
        self._numerals.unread = set(cells.columns.delete(numeric))
        for (name, model), position in zip(train.items(), positions, strict=True):
            column = cells.iloc[:, position]
            if is_numeric(model):
                columns[name] = self._numbers(column, "it held numbers in training")
            elif date_formats and name in date_formats:
                columns[name] = self._dates(_as_text(column), date_formats[name])
            else:
                typed = not self.sheet.delimiter and not isinstance(model.dtype, pd.StringDtype)
                columns[name] = column if typed else _as_text(column)
        return pd.DataFrame(columns, copy=False)

    def labels(self, name: Any, text: Sequence[Any] = ()) -> pd.Series:
        """Whole numbers if that loses nothing, and otherwise text. Every row must have one."""
        labels = self._spelled_labels(cells := self.sheet.column(name))
        if self.sheet.delimiter and cells.name in {self.sheet.column(each).name for each in text}:
            labels = _as_text(cells)
        elif self.sheet.delimiter and is_numeric(labels) and cells.nunique() > labels.nunique():
            self._require_one_spelling(cells, labels)
        if labels.isna().any():
            raise self.sheet.fault(cells, labels.isna(), "this row has no label")
        if (count := labels.nunique()) > max(_FEW_CLASSES, min(MAX_CLASSES, len(labels) // 2)):
            raise InputError(
                f"{self.sheet.name}: column {cells.name!r} has {count:,} values in "
                f"{len(labels):,} rows; a label must recur, and be one of at most {MAX_CLASSES:,}"
            )
        if labels.dtype.kind in "bf" and (labels := _narrowed(labels)).dtype.kind == "f":
            if count > _FEW_CLASSES:
                problem = "{} is one of many fractions, and a label must be a class"
                raise self.sheet.fault(cells, labels % 1 != 0, problem)
            labels = _as_text(labels)
        if not is_numeric(labels):
            self._note_odd_classes(labels.unique().tolist())
        return labels

    def numbers(self, name: Any) -> pd.Series:
        """Labels that are quantities. Every row must have one."""
        values = self._numbers(cells := self.sheet.column(name), "the labels must be numbers")
        if values.isna().any():
            raise self.sheet.fault(cells, values.isna(), "this row has no label")
        return values.astype(float)

    def groups(self, name: Any) -> pd.Series:
        if (groups := _as_text(cells := self.sheet.column(name))).hasnans:
            raise self.sheet.fault(cells, groups.isna(), "this row has no group")
        return groups

    def labels_like(self, name: Any, classes: Sequence[Any]) -> pd.Series:
        """The position of each label in `classes`: -1 for another label, and NaN for none."""
        cells = self.sheet.column(name)
        labels = self._spelled_labels(cells)
        as_typed = {each: matches(each, classes) for each in cells.dropna().unique().tolist()}
        as_read = {each: matches(each, classes, label_key) for each in labels.dropna().unique()}
        first, second = (
            column.astype(object).map({key: found[0] for key, found in table.items() if found})
            for column, table in ((cells, as_typed), (labels, as_read))
        )
        codes = first.astype(float).fillna(second.astype(float))
        if (unknown := codes.isna() & labels.notna()).any():
            problem = "{} is no label of the training rows, so no prediction is right"
            self.sheet.notes.append(str(self.sheet.fault(cells, unknown, problem)))
        return codes.mask(unknown, -1)

    def _spelled_labels(self, cells: pd.Series) -> pd.Series:
        if not self.sheet.delimiter:
            cells = cells.infer_objects()
            return cells if is_numeric(cells) else _as_text(cells)
        values, odd = self._numerals(cells)
        codes = cells.str.contains(_NO_PLAIN_NUMBER).any() or (values.abs() >= MAX_EXACT).any()
        return _as_text(cells) if odd.any() or codes or values.isna().all() else values

    def _require_one_spelling(self, cells: pd.Series, values: pd.Series) -> None:
        """1 and 1.0 are one class. But 1.1 and 1.10 may be two, as sections and versions are."""
        first = cells.groupby(values).transform("first")
        if (differs := (values % 1 > 0) & (cells != first)).any():
            problem = (
                f"{{}} is the same number as {first[differs].iloc[0]!r}; spell them alike if they "
                "are one class, or name the column in `text` if they are two"
            )
            raise self.sheet.fault(cells, differs, problem)

    def _note_odd_classes(self, classes: list[str]) -> None:
        spellings: dict[str, str] = {}
        for each in classes:
            if each in GAPS:
                self.sheet.note(f"the label {each!r} counts as a class, not as a missing label")
            if (other := spellings.setdefault(label_key(each), each)) != each:
                self.sheet.note(f"the labels {other!r} and {each!r} count as two classes")

    def _dates(self, cells: pd.Series, preferred: str | None) -> pd.Series:
        if dates := as_iso_dates(cells, self.sheet, preferred):
            return dates[0]
        if cells.mask(cells.isin(GAPS)).isna().all():
            return cells.mask(cells.notna())
        place = f"{self.sheet.name}, column {cells.name!r}"
        raise InputError(f"{place}: it held dates in training, and here not all fit one format")

    def _inferred(self, cells: pd.Series) -> pd.Series:
        if not self.sheet.delimiter:
            if is_numeric(cells):
                return self._numbers(cells)
            return cells.astype(TEXT) if pd.api.types.infer_dtype(cells) == "string" else cells
        if (truths := _truths(cells)) is not None:
            return truths
        values, odd = self._numerals(cells)
        numbers, others = values.count(), odd.sum()
        if numbers and not others:
            are_codes = cells[values.abs() >= MAX_EXACT].str.isdigit().any()
            return _as_text(cells) if are_codes else _narrowed(values)
        # A few numbers and a recurring word, as in 1, 2, 3 and "more", are categories.
        mistyped = others == 1 or values.nunique() > _FEW_VALUES
        if numbers and numbers >= _MOSTLY * (numbers + others) and mistyped:
            advice = "mend the cell, or name the column in `text` or `ignore`"
            raise self.sheet.fault(cells, odd, f"{{}} is no finite number, unlike most; {advice}")
        if numbers > others:
            self.sheet.note(f"column {cells.name!r} has numbers, but text in row {odd.idxmax()}")
        return _as_text(cells)

    def _numbers(self, cells: pd.Series, reason: str = "") -> pd.Series:
        if is_numeric(cells):
            values, odd = cells, cells.isin([np.inf, -np.inf])
        elif (truths := _truths(text := cells.astype(TEXT).fillna(""))) is not None:
            return truths
        else:
            values, odd = self._numerals(text)
            values = _narrowed(values)
        if odd.any():
            raise self.sheet.fault(cells, odd, f"{{}} is no finite number; {reason}".strip("; "))
        return values
