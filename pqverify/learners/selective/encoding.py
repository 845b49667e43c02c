"""Any table as standardised numbers, and the columns that say nothing about a new row."""

import re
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
from pqverify.tables.dates import are_iso_dates, seconds_of
from pqverify.tables.sheets import TEXT, has_long_codes, with_plain_columns

MAX_CATEGORIES = 64
_MAX_SPARSE_COLUMNS = 64
# A value is an outlier if it lies this many widths of the middle 90% outside that range.
_OUTLYING = 3
# Beyond so many deviations a value grows only as its logarithm, so that no one cell rules a mean.
_MAX_LINEAR = 30
# Later values that span this many times the range of the earlier ones are a change of unit.
_MAX_SPAN_RATIO = 10
_MIN_ID_ROWS, _MIN_RISING_ROWS, _NEARLY_ALL = 30, 10, 0.95
_IS_ID = "only identifies rows"
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key)$|^(index|row_?\w*|unnamed: 0)$)|[a-z]I[dD]$")
_DATE_NAME = re.compile(r"(^|[\W_])(date|timestamp|year|month|week)($|[\W_])|^(time|day)$", re.I)
_RATE_NAME = re.compile(r"(^|[\W_])per[\W_]|/", re.I)


def _is_text(column: pd.Series) -> bool:
    """Whole numbers that are too long for a float are codes, and not quantities."""
    column = column.infer_objects()
    return column.dtype.kind not in "biufmM" or has_long_codes(column)


def is_date(column: pd.Series) -> bool:
    return column.dtype.kind == "M" or (_is_text(column) and are_iso_dates(column))


def is_category(column: pd.Series) -> bool:
    return _is_text(column) and not is_date(column)


def as_numbers(column: pd.Series) -> Floats:
    """Dates become seconds."""
    if column.dtype.kind == "O" and are_iso_dates(column):
        return np.asarray(seconds_of(column.astype(TEXT)), dtype=float)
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


def as_texts(column: pd.Series) -> pd.Series:
    if pd.api.types.infer_dtype(column) != "string":
        column = column.astype(object).map(_spelled, na_action="ignore")
    return column.astype(TEXT).fillna("")


def _common_values(column: pd.Series) -> pd.Index:
    counts = as_texts(column).value_counts(sort=False).sort_values(ascending=False, kind="stable")
    return counts.index[counts > 1][:MAX_CATEGORIES]


def _is_dense(values: Floats) -> bool:
    """For distinct whole numbers: whether they lie too close to be distinct by chance."""
    return bool(len(values) ** 2 > 20 * np.ptp(values))


def _counts_time(name: str, old: Floats, new: Floats) -> bool:
    """Whether it is named like a date, and is neither a rate nor a quantity in a new unit."""
    is_rescaled = 0 < _MAX_SPAN_RATIO * np.ptp(old) < np.ptp(new)
    return bool(_DATE_NAME.search(name) and not (_RATE_NAME.search(name) or is_rescaled))


def _why_ignored(train: pd.Series, test: pd.Series) -> str | None:
    name, train, test = str(train.name), train.dropna(), test.dropna()
    if len(train) < _MIN_ID_ROWS:
        return None
    if is_category(train):
        return _IS_ID if as_texts(train).nunique() > _NEARLY_ALL * len(train) else None
    old, new = as_numbers(train), as_numbers(test)
    later = len(new) and (new >= old.max()).mean() > _NEARLY_ALL and new.max() > old.max()
    if later and (is_date(train) or _counts_time(name, old, new)):
        return "is a date, and the test rows come after the training rows"
    if is_date(train) or (old % 1).any():
        return None
    distinct = len(np.unique(old)) == len(old)
    if _ID_NAME.search(name):
        is_id: Any = distinct or (len(new) and not np.isin(new, old).any())
    else:
        rises = len(new) >= _MIN_RISING_ROWS and (np.diff(new) > 0).all()
        # Two tables that are merely sorted by a quantity rise too, but over one sparse range.
        is_counter = later and (np.diff(old) > 0).all()
        is_id = distinct and (is_counter or (_is_dense(old) and (later or rises)))
    return _IS_ID if is_id else None


def _as_frame(X: Any) -> pd.DataFrame:
    return with_plain_columns(pd.DataFrame(X.toarray() if sparse.issparse(X) else X, copy=False))


def ignored_columns(X: Any, X_test: Any) -> dict[int, str]:
    """The position of each id, and of each date that is wholly after training, with the reason."""
    if sparse.issparse(X):
        return {}
    train, test = _as_frame(X), _as_frame(X_test)
    reasons = {at: _why_ignored(train.iloc[:, at], test.iloc[:, at]) for at in range(X.shape[1])}
    found = {at: reason for at, reason in reasons.items() if reason}
    return found if len(found) < X.shape[1] else {}


class _InlierScaler(StandardScaler):  # type: ignore[misc]
    """One code such as 999 would otherwise set the scale, and hide every shift in its column."""

    def fit(self, X: Floats, y: Any = None) -> Any:
        low, high = np.nanquantile(X, [0.05, 0.95], axis=0)
        reach = np.where(high > low, _OUTLYING * (high - low), np.inf)
        return super().fit(np.where((low - reach > X) | (high + reach < X), np.nan, X))


class Encoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Text gets one indicator for each common value, and one for the rest, so names do no harm.

    `sources_` gives, for each column of the result, the position of the one it came from. The
    columns at the positions `ignored` are left out.
    """

    def __init__(self, ignored: tuple[int, ...] = ()) -> None:
        self.ignored = ignored

    def fit(self, X: Any, y: Any = None, X_test: Any = None) -> Self:
        """`X_test` tells only which columns may have empty cells."""
        wide = sparse.issparse(X) and X.shape[1] > _MAX_SPARSE_COLUMNS
        components = min(_MAX_SPARSE_COLUMNS, X.shape[0])
        self.projection_ = TruncatedSVD(components, random_state=0).fit(X) if wide else None
        frame = self._frame(X)
        columns = enumerate(column for _, column in frame.items())
        self.common_ = {at: _common_values(each) for at, each in columns if is_category(each)}
        numbers = [at for at in range(frame.shape[1]) if at not in self.common_]
        both = frame, self._frame(X if X_test is None else X_test)
        gappy = [at for at in numbers if any(each.iloc[:, at].hasnans for each in both)]
        codes = [np.arange(-1.0, len(each)) for each in self.common_.values()]
        # Scaling by the largest value first keeps the variance from overflowing.
        bounded = FunctionTransformer(np.clip, kw_args={"a_min": -1e100, "a_max": 1e100})
        self.columns_ = make_column_transformer(
            (make_pipeline(MaxAbsScaler(), bounded, _InlierScaler()), numbers),
            (MissingIndicator(features="all"), gappy),
            (OneHotEncoder(categories=codes, sparse_output=False), list(self.common_)),
        ).set_output(transform="default")
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Empty columns.
            first = np.nan_to_num(self.columns_.fit_transform(self._floats(frame))[:1000])
        # Forests draw columns by position. Ordering by content makes the user's order irrelevant.
        weights = np.random.default_rng(0).random((len(first), 1))
        self.order_ = np.argsort((first * weights).sum(axis=0), kind="stable")
        texts = [at for at, each in zip(self.common_, codes, strict=True) for _ in each]
        used = np.delete(np.arange(frame.shape[1] + len(self.ignored)), list(self.ignored))
        self.sources_ = used[[*numbers, *gappy, *texts]][self.order_]
        return self

    def transform(self, X: Any) -> Floats:
        if not X.shape[0]:
            return np.empty((0, len(self.order_)))
        with np.errstate(over="ignore"):
            points = self.columns_.transform(self._floats(self._frame(X)))[:, self.order_]
        points = np.asarray(np.nan_to_num(points, copy=False), float)
        far = np.abs(points) > _MAX_LINEAR
        beyond = np.log(np.abs(points[far]) / _MAX_LINEAR)
        points[far] = np.sign(points[far]) * _MAX_LINEAR * (1 + beyond)
        return points

    def _frame(self, X: Any) -> pd.DataFrame:
        if self.projection_:
            X = X @ self.projection_.components_.T
        if not self.ignored:
            return _as_frame(X)
        return _as_frame(X).iloc[:, np.delete(np.arange(X.shape[1]), self.ignored)]

    def _floats(self, frame: pd.DataFrame) -> Floats:
        """Text becomes its position among the common values, or -1."""
        columns = [
            self.common_[at].get_indexer(as_texts(each)) if at in self.common_ else as_numbers(each)
            for at, (_, each) in enumerate(frame.items())
        ]
        return np.array(columns, dtype=float).T
