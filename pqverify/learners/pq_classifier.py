"""`PQClassifier`."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pqverify.engine.arrays import Floats, Integers, Mask, Rng, usual_float_errors
from pqverify.engine.errors import InputError, look_up, require_probability
from pqverify.learners.selective.algorithms import RejectronScore, TDSBoostScore
from pqverify.learners.selective.calibration import calibrate, held_out_count, rows_needed
from pqverify.learners.selective.encoding import Encoder
from pqverify.learners.selective.models import (
    Samples,
    Score,
    default_estimator,
    fitted,
    probabilities,
)
from pqverify.learners.selective.risk import RiskScore
from pqverify.learners.selective.shift import column_shares

METHODS: dict[str, Callable[[Samples], Score]] = {
    "risk": RiskScore,
    "tdsboost": TDSBoostScore,
    "rejectron": RejectronScore,
}
# The score is learnt from samples of this size, so its cost does not grow with the table.
SAMPLE_ROWS = 5000
_BATCH_ROWS, _BATCH_CELLS = 50_000, 2_000_000
_ROUNDING = 1e-9


class FewRowsWarning(UserWarning):
    """There are too few training rows to bound the rejection rate as asked."""


def _take(X: Any, rows: Integers | slice) -> Any:
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def _sample(X: Any, rng: Rng) -> Any:
    return _take(X, np.sort(rng.permutation(X.shape[0])[:SAMPLE_ROWS]))


def _is_classifier(estimator: Any) -> bool:
    kind = get_tags(estimator).estimator_type if isinstance(estimator, BaseEstimator) else None
    return hasattr(estimator, "predict") and kind in ("classifier", None)


def _labels(y: Any) -> Any:
    labels = column_or_1d(y, warn=True)
    if (missing := pd.isna(labels)).any():
        raise InputError(f"y has no label (NaN) at position {missing.argmax()}")
    if labels.dtype == object:
        labels = pd.Series(labels).infer_objects().to_numpy()
    check_classification_targets(labels)
    return labels


class PQClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier that learns from unlabelled test rows where to abstain.

    Part of the training rows is held out to set the threshold. If the rows are independent
    draws, then with probability `confidence` it abstains on at most `rejection_bound_` of the
    training distribution. Its mistakes on the test rows have no such guarantee.

    Parameters
    ----------
    estimator
        Any scikit-learn classifier or pipeline. By default a random forest, or boosted trees
        past 20,000 rows, which takes text columns and empty cells.
    rejection_rate
        The most of the training distribution to abstain on.
    method
        The score to abstain by. "risk" is the estimated chance of a mistake times the density
        ratio. "tdsboost" (arXiv:2605.07005) and "rejectron" (arXiv:2007.05145) are the
        algorithms of those names.
    confidence
        The probability with which `rejection_bound_` holds.
    random_state
        Seeds the split, the score, and each `random_state` that `estimator` leaves at None.

    Attributes
    ----------
    estimator_
        The estimator, fitted to the rows that were not held out.
    threshold_
        Rows whose `abstention_score` is at most this are selected.
    rejection_bound_
        At most `rejection_rate`, given at least `rows_needed_` training rows.
    rows_needed_, held_out_rows_
        The training rows that such a bound takes, and how many were held out.
    shortage_
        With too few rows, the message of the `FewRowsWarning`; otherwise None.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(600, 2))
    >>> X_test = np.vstack([X[500:], X[500:] + 20])
    >>> model = PQClassifier(random_state=0).fit(X[:500], X[:500, 0] > 0, X_test)
    >>> model.rejection_bound_ <= 0.1, bool(model.select(X_test)[100:].any())
    (True, False)
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"X_test": True}

    def __init__(
        self,
        estimator: Any = None,
        *,
        rejection_rate: float = 0.1,
        method: str = "risk",
        confidence: float = 0.95,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.rejection_rate = rejection_rate
        self.method = method
        self.confidence = confidence
        self.random_state = random_state

    @usual_float_errors
    def fit(self, X: Any, y: Any, X_test: Any = None) -> Self:
        """Fit the estimator, and learn where to abstain. With no `X_test`, no shift is assumed."""
        rate, confidence = self.rejection_rate, self.confidence
        require_probability("rejection_rate", rate)
        require_probability("confidence", confidence)
        method = look_up("method", self.method, METHODS)
        X, y = self._checked(X, reset=True), _labels(y)
        check_consistent_length(X, y)
        X_test = _take(X, slice(0)) if X_test is None else self._checked(X_test)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        if self.estimator is not None and not _is_classifier(self.estimator):
            raise InputError(f"{type(self.estimator).__name__} is no scikit-learn classifier")
        frozen = isinstance(self.estimator, FrozenEstimator)
        self.classes_ = np.union1d(y, getattr(self.estimator, "classes_", y) if frozen else y)
        self.rows_needed_ = rows_needed(rate, confidence)
        self.held_out_rows_ = held_out_count(len(y), rate, confidence)
        held_out, kept = map(np.sort, np.split(rng.permutation(len(y)), [self.held_out_rows_]))
        samples = self._fit_estimator(_take(X, kept), y[kept], X_test, rng)
        self._score = method(samples) if len(kept) > 1 else None
        scores = self._scores(_take(X, held_out))
        floor = self._score.min_threshold if self._score else 0
        share = self._score.budget_share if self._score else 1
        threshold, bound = calibrate(scores, rate * share, confidence, floor)
        # The threshold is some row's score, and its copies must pass however their batch rounds.
        self.threshold_, self.rejection_bound_ = threshold + _ROUNDING, bound
        self.shortage_ = self._shortage(len(y)) if len(y) < self.rows_needed_ else None
        if self.shortage_:
            warnings.warn(self.shortage_, FewRowsWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> Any:
        """The estimator's prediction for every row, selected or not."""
        X = self._checked(X)
        return self.estimator_.predict(X)

    @available_if(lambda self: self.estimator is None or hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """The estimator's probabilities, one column for each of `classes_`."""
        X = self._checked(X)
        return probabilities(self.estimator_, X, self.classes_)

    def select(self, X: Any) -> Mask:
        """True for each row whose prediction stands, and False where it abstains."""
        selected: Mask = self.abstention_score(X) <= self.threshold_
        return selected

    def abstention_score(self, X: Any) -> Floats:
        """The score that it abstains by: the higher, the more reason to."""
        return self._scores(self._checked(X))

    def abstention_drivers(self, X: Any) -> dict[Any, float]:
        """Each column's share in setting apart the rows of `X` that are not selected.

        Largest first, by name or else by position. It describes, and shows no cause.
        """
        X = _sample(self._checked(X), np.random.default_rng(0))
        if self._encoder.projection_:
            raise InputError("the columns of a wide sparse matrix are not judged one by one")
        points, selected = self._encoder.transform(X), self._scores(X) <= self.threshold_
        trusted = np.vstack([points[selected], self._train_points])
        shares = column_shares(points[~selected], trusted, self._encoder.sources_)
        names = getattr(self, "feature_names_in_", np.arange(len(shares))).tolist()
        return {names[each]: float(shares[each]) for each in np.argsort(-shares) if shares[each]}

    def _fit_estimator(self, X: Any, y: Any, X_test: Any, rng: Rng) -> Samples:
        if (estimator := self.estimator) is None:
            estimator = default_estimator(len(y), len(self.classes_))
        self.estimator_ = fitted(estimator, X, y, int(rng.integers(2**31)))
        rows = _sample(np.arange(len(y)), rng)
        X, X_test = _take(X, rows), _sample(X_test, rng)
        self._encoder = Encoder().fit(X, X_test=X_test)
        self._train_points = self._encoder.transform(X)
        return Samples(
            model=self.estimator_,
            model_rows=len(y),
            classes=self.classes_,
            X=X,
            points=self._train_points,
            codes=np.searchsorted(self.classes_, y[rows]),
            X_test=X_test,
            test_points=self._encoder.transform(X_test),
            rejection_rate=self.rejection_rate,
            rng=rng,
        )

    @usual_float_errors
    def _scores(self, X: Any) -> Floats:
        scores = np.zeros(X.shape[0])
        size = min(_BATCH_ROWS, 1 + _BATCH_CELLS // len(self.classes_))
        for start in range(0, len(scores), size):
            batch = _take(X, rows := slice(start, start + size))
            scores[rows] = self._score(batch, self._encoder.transform(batch)) if self._score else 0
        return scores

    def _checked(self, X: Any, reset: bool = False) -> Any:
        """A DataFrame stays one, since the estimator may want its columns by name."""
        if not reset:
            check_is_fitted(self, "n_features_in_")
        if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
            X = np.array(X, dtype=object)  # Or numbers beside text would become text.
        as_given = isinstance(X, pd.DataFrame) and not X.empty
        names = list(X.columns) if as_given else None
        if reset:
            self._column_names = names
        known = None if hasattr(self, "feature_names_in_") else self._column_names
        if names and known not in (None, names):
            raise InputError(f"the columns are {names}, and in `fit` they were {known}")
        checks = {"dtype": None, "accept_sparse": "csr", "ensure_all_finite": False}
        return validate_data(self, X, reset=reset, skip_check_array=as_given, **checks)

    def _shortage(self, rows: int) -> str:
        instead = f"the bound is {self.rejection_bound_:.3g}"
        return (
            f"bounding the rejection rate by {self.rejection_rate:g} takes {self.rows_needed_} "
            f"training rows; with {rows}, {instead if self.held_out_rows_ else 'it never abstains'}"
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.estimator is None:
            tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        else:
            inner = get_tags(self.estimator)
            tags.input_tags = inner.input_tags
            tags.classifier_tags = inner.classifier_tags or tags.classifier_tags
        return tags
