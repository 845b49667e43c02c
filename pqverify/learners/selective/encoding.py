"""Any table as standardised numbers: text, empty cells and constant columns included."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.impute import MissingIndicator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler

from pqverify.engine.arrays import Floats
from pqverify.engine.errors import InputError

MAX_CATEGORIES = 64
_MAX_SPARSE_COLUMNS = 64
# Trees work in single precision, and squared distances must not overflow.
_MAX_VALUE = 1e6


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


def _common_values(column: pd.Series) -> pd.Index:
    counts = _texts(column).value_counts(sort=False).sort_values(ascending=False, kind="stable")
    return counts.index[counts > 1][:MAX_CATEGORIES]


class Encoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Text gets one indicator for each common value, and one for the rest, so names do no harm.

    `sources_` gives, for each column of the result, the position of the one it came from.
    """

    def fit(self, X: Any, y: Any = None, X_test: Any = None) -> Self:
        """`X_test` tells only which columns may have empty cells."""
        wide = sparse.issparse(X) and X.shape[1] > _MAX_SPARSE_COLUMNS
        components = min(_MAX_SPARSE_COLUMNS, X.shape[0])
        self.projection_ = TruncatedSVD(components, random_state=0).fit(X) if wide else None
        frame = self._frame(X)
        columns = enumerate(column for _, column in frame.items())
        self.common_ = {at: _common_values(each) for at, each in columns if _is_text(each)}
        numbers = [at for at in range(frame.shape[1]) if at not in self.common_]
        both = frame, self._frame(X if X_test is None else X_test)
        gappy = [at for at in numbers if any(each.iloc[:, at].hasnans for each in both)]
        codes = [np.arange(-1.0, len(each)) for each in self.common_.values()]
        # Scaling by the largest value first keeps the variance from overflowing.
        bounded = FunctionTransformer(np.clip, kw_args={"a_min": -1e100, "a_max": 1e100})
        self.columns_ = make_column_transformer(
            (make_pipeline(MaxAbsScaler(), bounded, StandardScaler()), numbers),
            (MissingIndicator(features="all"), gappy),
            (OneHotEncoder(categories=codes, sparse_output=False), list(self.common_)),
        ).set_output(transform="default")
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Empty columns.
            first = np.nan_to_num(self.columns_.fit_transform(self._floats(frame))[:1000])
        # Forests draw columns by position. Ordering by content makes the user's order irrelevant.
        weights = np.random.default_rng(0).random((len(first), 1))
        self.order_ = np.argsort((first * weights).sum(axis=0), kind="stable")
        texts = [at for at, each in zip(self.common_, codes, strict=True) for _ in each]
        self.sources_ = np.array([*numbers, *gappy, *texts])[self.order_]
        return self

    def transform(self, X: Any) -> Floats:
        if not X.shape[0]:
            return np.empty((0, len(self.order_)))
        with np.errstate(over="ignore"):
            points = self.columns_.transform(self._floats(self._frame(X)))[:, self.order_]
        return np.asarray(np.nan_to_num(points.clip(-_MAX_VALUE, _MAX_VALUE), copy=False), float)

    def _frame(self, X: Any) -> pd.DataFrame:
        if self.projection_:
            X = X @ self.projection_.components_.T
        return pd.DataFrame(X.toarray() if sparse.issparse(X) else X, copy=False)

    def _floats(self, frame: pd.DataFrame) -> Floats:
        """Text becomes its position among the common values, or -1."""
        columns = [
            self.common_[at].get_indexer(_texts(each)) if at in self.common_ else _numbers(each)
            for at, (_, each) in enumerate(frame.items())
        ]
        return np.array(columns, dtype=float).T
