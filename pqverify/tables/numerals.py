"""Numbers as they are typed: decimal commas, grouped digits, percentages and currency signs."""

import contextlib
from collections import Counter
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from pqverify.engine.errors import InputError
from pqverify.tables.sheets import Sheet

GAPS = (
    "",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "NaN",
    "nan",
    "NULL",
    "null",
    "None",
    "?",
    "-",
    "–",
    "—",
    ".",
)
_SPACES, _CURRENCY = " \u00a0\u202f\u2009'’", "[$€£¥]"
_OTHER_MARK = {".": ",", ",": "."}
_SAMPLE = 5000


def _pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACES}]\d{{2,3}})*"
    whole = rf"(?:\d+|{grouped}[{_OTHER_MARK[mark]}{_SPACES}]\d{{3}})"
    return rf"[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?%?"


def _bare(cells: pd.Series) -> pd.Series:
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
    """The numbers of one sheet. A column that could have either mark follows the others."""

    def __init__(self, sheet: Sheet, decimal: str | None) -> None:
        if decimal not in (None, *_OTHER_MARK):
            raise InputError(f"the decimal mark is '.' or ',', not {decimal!r}")
        self._sheet, self._decimal = sheet, decimal

    def __call__(self, cells: pd.Series) -> tuple[pd.Series, pd.Series]:
        """Floats, with NaN for a gap or for what is no finite number; and which are the latter."""
        cells = cells.mask(cells.isin(GAPS))
        values = _read(cells, self._decimal or self._mark(cells))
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
    def _marks_elsewhere(self) -> set[str]:
        texts = self._sheet.cells.select_dtypes("str")
        return {mark for _, cells in texts.items() for mark in self._votes(cells)[0]}

    def _mark(self, cells: pd.Series) -> str:
        votes, either = self._votes(cells)
        if votes or either.empty:
            return max(".,", key=votes.__getitem__)
        if len(self._marks_elsewhere) == 1:
            return min(self._marks_elsewhere)
        if self._sheet.delimiter != ";" and not either.str.contains(",").any():
            return "."
        raise self._sheet.fault(
            either,
            slice(1),
            "{} could have decimals or thousands; give `decimal`, or save it without "
            "thousands separators and with commas between the cells",
        )
