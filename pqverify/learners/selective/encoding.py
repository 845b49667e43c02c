"""Any table as standardised numbers: text, empty cells and constant columns included."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import TruncatedSVD

from pqverify.engine.arrays import Floats
from pqverify.engine.errors import InputError

MAX_CATEGORIES = 64
_MAX_SPARSE_COLUMNS = 64
# Trees work in single precision, and squared distances must not overflow.
_FARTHEST = 1e6


def _is_text(column: pd.Series) -> bool:
    """Whole numbers that are too long for a float are codes, and not quantities."""
    kind = (column := column.infer_objects()).dtype.kind
    return kind not in "biufmM" or (kind in "iu" and bool(column.abs().max() >= 2**53))


def _numbers(column: pd.Series) -> Floats:
    if column.dtype.kind in "mM":
        origin = pd.Timestamp(0, tz=column.dt.tz) if column.dtype.kind == "M" else pd.Timedelta(0)
        column = (column - origin).dt.total_seconds()
    try:
        values: Floats = column.to_numpy(dtype=float, na_value=np.nan)
    except ValueError as error:
        raise InputError(f"column {column.name!r} held numbers in training: {error}") from None
    if (infinite := np.isinf(values)).any():
        raise InputError(f"column {column.name!r} holds infinity at position {infinite.argmax()}")
    return values


def _spelled(value: Any) -> str:
    """An empty cell turns whole numbers into floats, which must not rename a category."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _texts(column: pd.Series) -> pd.Series:
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(_spelled, na_action="ignore")
    return column.astype("str").fillna("")


@dataclass(frozen=True)
class _NumberCode:
    centre: float
    scale: float
    flags_gaps: bool

    @classmethod
    def of(cls, column: pd.Series, gaps_elsewhere: bool) -> Self:
        values = _numbers(column)
        known = values[~np.isnan(values)]
        size = float(np.abs(known).max(initial=0)) or 1.0
        varies = len(known) and known.min() < known.max()
        centre = float((known / size).mean()) * size if len(known) else 0.0
        scale = float((known / size).std()) * size if varies else size
        return cls(centre, scale, gaps_elsewhere or len(known) < len(values))

    def __call__(self, column: pd.Series) -> list[Any]:
        values = _numbers(column)
        with np.errstate(over="ignore"):
            scaled = np.clip((values - self.centre) / self.scale, -_FARTHEST, _FARTHEST)
        return [np.nan_to_num(scaled)] + [np.isnan(values)] * self.flags_gaps


@dataclass(frozen=True)
class _TextCode:
    """One indicator for each common value, and one for the rest, so that names do no harm."""

    common: pd.Index

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        counts = _texts(column).value_counts(sort=False).sort_values(ascending=False, kind="stable")
        return cls(counts.index[counts > 1][:MAX_CATEGORIES])

    def __call__(self, column: pd.Series) -> list[Any]:
        codes = self.common.get_indexer(_texts(column))
        return [codes == code for code in range(-1, len(self.common))]


class Encoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """`sources_` gives, for each column of the result, the position of the one it came from."""

    def fit(self, X: Any, y: Any = None, X_test: Any = None) -> Self:
        """`X_test` tells only which columns may have empty cells."""
        wide = sparse.issparse(X) and X.shape[1] > _MAX_SPARSE_COLUMNS
        components = min(_MAX_SPARSE_COLUMNS, X.shape[0])
        self.projection_ = TruncatedSVD(components, random_state=0).fit(X) if wide else None
        frame = self._frame(X)
        gaps = self._frame(X if X_test is None else X_test).isna().any().tolist()
        self.codes_ = [
            _TextCode.of(column) if _is_text(column) else _NumberCode.of(column, gappy)
            for (_, column), gappy in zip(frame.items(), gaps, strict=True)
        ]
        parts = self._parts(frame.iloc[:1000])
        sources = np.repeat(np.arange(len(parts)), [len(each) for each in parts])
        # Forests draw columns by position. Ordering by content makes the user's order irrelevant.
        weights = np.random.default_rng(0).random(len(parts[0][0]))
        marks = [(column * weights).sum() for each in parts for column in each]
        self.order_ = np.argsort(marks, kind="stable")
        self.sources_ = sources[self.order_]
        return self

    def transform(self, X: Any) -> Floats:
        columns = [column for each in self._parts(self._frame(X)) for column in each]
        return np.stack([columns[position] for position in self.order_], axis=1, dtype=float)

    def _frame(self, X: Any) -> pd.DataFrame:
        if self.projection_:
            X = X @ self.projection_.components_.T
        return pd.DataFrame(X.toarray() if sparse.issparse(X) else X, copy=False)

    def _parts(self, frame: pd.DataFrame) -> list[list[Any]]:
        return [code(column) for code, (_, column) in zip(self.codes_, frame.items(), strict=True)]
