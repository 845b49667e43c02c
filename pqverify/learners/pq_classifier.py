"""A scikit-learn classifier that abstains under shift, with a bound on how often it does."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_consistent_length, check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from pqverify.engine.arrays import (
    Floats,
    Integers,
    Mask,
    Rng,
    as_finite,
    usual_float_errors,
)
from pqverify.engine.errors import InputError, look_up, require_positive, require_probability
from pqverify.learners.selective import calibration
from pqverify.learners.selective.algorithms import RejectronScore, TDSBoostScore
from pqverify.learners.selective.encoding import Encoder, ignored_columns
from pqverify.learners.selective.models import (
    MAX_BATCH_CELLS,
    Score,
    ScoreInputs,
    checked_labels,
    default_estimator,
    fitted,
    probabilities,
    take,
)
from pqverify.learners.selective.risk import DensityRatioScore, RiskScore
from pqverify.learners.selective.shift import column_shares
from pqverify.tables.fitted import require_same_classes
from pqverify.tables.sheets import as_pandas

METHODS: dict[str, Callable[[ScoreInputs], Score]] = {
    "risk": RiskScore,
    "density-ratio": DensityRatioScore,
    "tdsboost": TDSBoostScore,
    "rejectron": RejectronScore,
}
DEFAULT_RATE = 0.1
# The score is learnt from samples of this size, so its cost does not grow with the table.
SAMPLE_ROWS = 5000
_BATCH_ROWS = 50_000
# If validation takes less than this share of the rows, the estimator is fitted once, without them.
_VALIDATION_SHARE, _SPARE_SHARE = 0.25, 0.06


class FewRowsWarning(UserWarning):
    """There are too few training rows for the bound that was asked for."""


def _sample(X: Any, rng: Rng) -> Any:
    return take(X, np.sort(rng.permutation(X.shape[0])[:SAMPLE_ROWS]))


def _is_classifier(estimator: Any) -> bool:
    kind = get_tags(estimator).estimator_type if isinstance(estimator, BaseEstimator) else None
    return hasattr(estimator, "predict") and kind in ("classifier", None)


def _units(groups: Any, rows: int) -> Integers:
    """The number of each row's group, from 0. With no groups, each row is one."""
    if groups is None:
        return np.arange(rows)
    keys = pd.DataFrame(np.asarray(groups))  # A group may be a pair, such as site and patient.
    units: Integers = keys.groupby(list(keys), sort=False).ngroup().fillna(-1).to_numpy(np.int64)
    if (units < 0).any():
        raise InputError(f"`groups` has no value at position {units.argmin()}")
    return units


def checked_method(model: "PQClassifier") -> Callable[[ScoreInputs], Score]:
    """The score that it abstains by, once all of its parameters are found to be in range."""
    require_probability("rejection_rate", model.rejection_rate)
    require_probability("confidence", model.confidence)
    require_positive("ratio_bound", model.ratio_bound)
    if model.ratio_bound < 1 or (model.ratio_bound > 1 and model.max_error is None):
        raise InputError("`ratio_bound` is at least 1, and has a meaning only with `max_error`")
    if model.max_error is not None:
        require_probability("max_error", model.max_error)
        if model.rejection_rate != DEFAULT_RATE:
            raise InputError("one threshold cannot keep both `max_error` and `rejection_rate`")
    if model.estimator is not None and not _is_classifier(model.estimator):
        raise InputError(f"{type(model.estimator).__name__} is no scikit-learn classifier")
    return look_up("method", model.method, METHODS)


class PQClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier that learns from unlabelled test rows where to abstain.

    Part of the training rows is held out to set the threshold. If the rows are independent
    draws, then with probability `confidence` it abstains on at most `rejection_bound_` of the
    training distribution. Its mistakes on the test rows have no such guarantee, unless you give
    `max_error` and the shift is within `ratio_bound`.

    Parameters
    ----------
    estimator
        Any scikit-learn classifier or pipeline. By default a random forest, or boosted trees
        past 20,000 rows, which takes text columns and empty cells.
    rejection_rate
        The most of the training distribution to abstain on.
    method
        The score to abstain by. "risk" is the estimated chance of a mistake, raised for test rows
        that are remote, in one narrow slice, or in suspect piles. "density-ratio" distrusts every
        shift. "tdsboost" (arXiv:2605.07005) and "rejectron" (arXiv:2007.05145) are the algorithms
        of those names.
    max_error
        In place of `rejection_rate`: answer as many rows as keep the error among them at most this.
    ratio_bound
        `max_error` holds for every test distribution of (x, y) whose density is at most this many
        times the training density. 1 means no shift.
    confidence
        The probability with which `rejection_bound_` holds, and with which `max_error` does.
    random_state
        Seeds the split, the score, and each `random_state` that `estimator` leaves at None.

    Attributes
    ----------
    estimator_
        The estimator, fitted to the rows that were not held out.
    threshold_
        Rows whose `abstention_score` is at most this are selected.
    rejection_bound_
        Without `max_error`, at most `rejection_rate`, given `rows_needed_` training rows.
    ignored_columns_
        Ids, and dates wholly after training, each with the reason. The score and the default
        estimator leave them out.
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

    __metadata_request__fit: ClassVar[dict[str, Any]] = {"X_test": True, "sample_weight": None}

    def __init__(
        self,
        estimator: Any = None,
        *,
        rejection_rate: float = DEFAULT_RATE,
        method: str = "risk",
        max_error: float | None = None,
        ratio_bound: float = 1.0,
        confidence: float = 0.95,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.rejection_rate = rejection_rate
        self.method = method
        self.max_error = max_error
        self.ratio_bound = ratio_bound
        self.confidence = confidence
        self.random_state = random_state

    @usual_float_errors
    def fit(
        self, X: Any, y: Any, X_test: Any = None, *, groups: Any = None, **fit_params: Any
    ) -> Self:
        """Fit the estimator, and learn where to abstain.

        Parameters
        ----------
        X, y
            The training rows and their labels.
        X_test
            Unlabelled test rows. With none, no shift is assumed.
        groups
            A value for each row, such as its patient, if only the groups are independent. Whole
            groups are then held out, and the bounds are about a random row of a new group.
        **fit_params
            For the estimator's `fit`, such as `sample_weight`, which a pipeline's last step gets.
            The bounds count every row alike.

        Returns
        -------
        PQClassifier
            Itself.

        Raises
        ------
        InputError
            If a parameter is out of range, or the estimator is no classifier.
        """
        method = checked_method(self)
        X, y = self._checked(X, reset=True), checked_labels(y)
        check_consistent_length(X, y, groups)
        X_test = take(X, slice(0)) if X_test is None else self._checked(X_test)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        if isinstance(self.estimator, FrozenEstimator):
            require_same_classes(getattr(self.estimator, "classes_", y), y)
        self.classes_ = self._classes_of(y)
        units, fit_params = _units(groups, len(y)), self._checked_params(fit_params, len(y))
        count, rate = int(units.max()) + 1, self.max_error or self.rejection_rate
        self.rows_needed_ = calibration.rows_needed(rate, self.confidence)
        if self.max_error:
            self.held_out_rows_ = calibration.held_out_for_error(count)
        else:
            self.held_out_rows_ = calibration.held_out_count(count, rate, self.confidence)
        # Each held-out group gives one random row, so that those rows are independent.
        order = rng.permutation(len(y))
        one_each = order[np.unique(units[order], return_index=True)[1]]
        held_out = rng.permutation(one_each)[: self.held_out_rows_]
        kept = np.flatnonzero(~np.isin(units, units[held_out]))
        inputs = self._fit_estimator(X, y, X_test, kept, units, fit_params, rng)
        self._score = method(inputs) if len(kept) > 1 else None
        self.threshold_, self.rejection_bound_ = self._calibrated(take(X, held_out), y[held_out])
        self.shortage_ = self._shortage(count, "rows" if groups is None else "groups")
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
        rows = np.vstack([points, self._train_points])
        abstained = np.pad(~selected, (0, len(self._train_points))).astype(np.int64)
        shares = column_shares(rows, abstained, self._encoder.sources_)
        names = self._names()
        return {names[each]: float(shares[each]) for each in np.argsort(-shares) if shares[each]}

    def _classes_of(self, y: Any) -> Any:
        frozen = isinstance(self.estimator, FrozenEstimator)
        return np.union1d(y, getattr(self.estimator, "classes_", y) if frozen else y)

    def _checked_params(self, params: dict[str, Any], rows: int) -> dict[str, Any]:
        params = {name: each for name, each in params.items() if each is not None}
        if params and isinstance(self.estimator, FrozenEstimator):
            raise InputError(f"a frozen estimator is not fitted, so it takes no `{min(params)}`")
        if "sample_weight" in params:
            weights = as_finite("sample_weight", params["sample_weight"], (rows,))
            if (weights < 0).any() or not weights.any():
                raise InputError("sample_weight must be at least 0, and not all 0")
        return params

    def _names(self) -> list[Any]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _fit_estimator(
        self, X: Any, y: Any, X_test: Any, kept: Integers, units: Integers, params: Any, rng: Rng
    ) -> ScoreInputs:
        """On the `kept` rows. Nothing here may depend on the others, or the bounds would fail."""
        seed, rows = int(rng.integers(2**31)), _sample(kept, rng)
        classes = self._classes_of(y[kept])
        validation = (rng.random(units.max() + 1) < _VALIDATION_SHARE)[units[rows]]
        sample, X_test = take(X, rows), _sample(X_test, rng)
        ignored = ignored_columns(sample, X_test)
        self.ignored_columns_ = {self._names()[at]: reason for at, reason in ignored.items()}
        if (estimator := self.estimator) is None:
            estimator = default_estimator(len(kept), len(classes), tuple(ignored))

        def fitted_to(part: Integers) -> Any:
            own = {
                name: np.asarray(each)[part] if np.shape(each)[:1] == y.shape else each
                for name, each in params.items()
            }
            return fitted(estimator, take(X, part), y[part], seed, **own)

        others = kept[~np.isin(units[kept], units[rows][validation])]
        spare = len(kept) > len(rows) and len(others) > (1 - _SPARE_SHARE) * len(kept)
        self.estimator_ = fitted_to(others if spare else kept)
        self._encoder = Encoder(tuple(ignored)).fit(sample, X_test=X_test)
        self._train_points = self._encoder.transform(sample)
        return ScoreInputs(
            model=self.estimator_,
            is_default=self.estimator is None,
            model_rows=len(kept),
            classes=classes,
            X=sample,
            points=self._train_points,
            sources=self._encoder.sources_,
            codes=np.searchsorted(classes, y[rows]),
            validation=validation,
            validation_model=lambda: self.estimator_ if spare else fitted_to(others),
            X_test=X_test,
            test_points=self._encoder.transform(X_test),
            rejection_rate=self.rejection_rate,
            rng=rng,
        )

    def _calibrated(self, X: Any, y: Any) -> tuple[float, float]:
        """The threshold and the bound on rejection, from the rows that were held out."""
        scores, score = self._scores(X), self._score
        if self.max_error:
            wrong = self.estimator_.predict(X) != y if len(y) else np.zeros(0, dtype=bool)
            return calibration.calibrate_error(
                scores, wrong, self.max_error, self.ratio_bound, self.confidence
            )
        floor, share = (score.min_threshold, score.budget_share) if score else (0, 1)
        found = calibration.calibrate(scores, self.rejection_rate * share, self.confidence, floor)
        return found.threshold + calibration.ROUNDING, found.bound

    @usual_float_errors
    def _scores(self, X: Any) -> Floats:
        scores = np.zeros(X.shape[0])
        size = min(_BATCH_ROWS, 1 + MAX_BATCH_CELLS // len(self.classes_))
        for start in range(0, len(scores), size):
            batch = take(X, rows := slice(start, start + size))
            scores[rows] = self._score(batch, self._encoder.transform(batch)) if self._score else 0
        return scores

    def _checked(self, X: Any, reset: bool = False) -> Any:
        """A DataFrame stays one, since the estimator may want its columns by name."""
        if not reset:
            check_is_fitted(self, "n_features_in_")
        X = as_pandas(X)
        if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
            X = np.array(X, dtype=object)  # Or numbers beside text would become text.
        if getattr(X, "ndim", 2) == 1 and isinstance(next(iter(X), None), str):
            raise InputError(
                "X is a list of texts, and must be a table. Vectorise the texts before "
                "PQClassifier, or give a DataFrame and an estimator with a ColumnTransformer"
            )
        as_given = isinstance(X, pd.DataFrame) and not X.empty
        names = list(X.columns) if as_given else None
        if reset:
            self._column_names = names
        known = None if hasattr(self, "feature_names_in_") else self._column_names
        if names and known not in (None, names):
            raise InputError(f"the columns are {names}, and in `fit` they were {known}")
        checks = {"dtype": None, "accept_sparse": "csr", "ensure_all_finite": False}
        return validate_data(self, X, reset=reset, skip_check_array=as_given, **checks)

    def _shortage(self, count: int, noun: str) -> str | None:
        if self.threshold_ == -np.inf:
            return (
                f"the {self.held_out_rows_:,} {noun} held out show no threshold to keep the error "
                f"within {self.max_error:g}, so it answers nothing; give more {noun}, a better "
                "estimator, a larger `max_error` or a smaller `ratio_bound`"
            )
        if self.max_error or count >= self.rows_needed_:
            return None
        bound = f"the bound is {self.rejection_bound_:.3g}"
        instead = bound if self.held_out_rows_ else "it never abstains"
        return (
            f"bounding the rejection rate by {self.rejection_rate:g} takes {self.rows_needed_} "
            f"training {noun}; with {count}, {instead}"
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
