"""The classifier that predicts, and the inputs that a score to abstain by is learnt from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import column_or_1d, gen_batches
from sklearn.utils.multiclass import check_classification_targets

from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.engine.errors import InputError
from pqverify.learners.selective.encoding import Encoder
from pqverify.tables.fitted import with_any_labels

# scikit-learn's trees keep a number for each class in each node: 4 GB for a forest on 5,000 rows
# with 1,000 classes.
MAX_DENSE_CLASSES = 64
MAX_BATCH_CELLS = 500_000
_PROJECTIONS = 8
_MAX_TREE_ROWS = 20_000


class ManyClassForest(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Each tree splits on a random projection of the classes, and its leaves vote for classes.

    The method is that of Joly, Geurts and Wehenkel (2014).
    """

    def __init__(self, n_estimators: int = 100, random_state: int | None = None) -> None:
        self.n_estimators = n_estimators
        self.random_state = random_state

    def fit(self, X: Floats, y: Any) -> Self:
        rng = np.random.default_rng(self.random_state)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.trees_ = []
        for _ in range(self.n_estimators):
            rows = rng.integers(len(y), size=min(len(y), _MAX_TREE_ROWS))
            targets = rng.standard_normal((len(self.classes_), _PROJECTIONS))[codes[rows]]
            tree = DecisionTreeRegressor(max_features="sqrt", random_state=int(rng.integers(2**31)))
            leaves = tree.fit(X[rows], targets).apply(X[rows])
            shape = (tree.tree_.node_count, len(self.classes_))
            votes = sparse.csr_array(
                (1 / np.bincount(leaves)[leaves], (leaves, codes[rows])), shape
            )
            self.trees_.append((tree, votes))
        return self

    def predict_proba(self, X: Floats) -> Floats:
        total: Any = sum(votes[tree.apply(X)] for tree, votes in self.trees_)
        return np.asarray(total.toarray() / len(self.trees_))

    def predict(self, X: Floats) -> Any:
        batches = gen_batches(len(X), 1 + MAX_BATCH_CELLS // len(self.classes_))
        return self.classes_[np.hstack([self.predict_proba(X[e]).argmax(axis=1) for e in batches])]


# A forest's time and size grow faster than the table.
MAX_FOREST_ROWS = 20_000


def default_estimator(rows: int, classes: int, ignored: tuple[int, ...]) -> Any:
    if classes > MAX_DENSE_CLASSES:
        return make_pipeline(Encoder(ignored), ManyClassForest())
    if rows <= MAX_FOREST_ROWS:
        return make_pipeline(Encoder(ignored), RandomForestClassifier())
    boosted = HistGradientBoostingClassifier(early_stopping=False, l2_regularization=1.0)
    return make_pipeline(Encoder(ignored), boosted)


def checked_labels(y: Any) -> Any:
    labels = column_or_1d(y, warn=True)
    if (missing := pd.isna(labels)).any():
        raise InputError(f"y has no label (NaN) at position {missing.argmax()}")
    if labels.dtype == object:
        labels = pd.Series(labels).infer_objects().to_numpy()
    check_classification_targets(labels)
    return labels


def take(X: Any, rows: Integers | slice) -> Any:
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def fitted(estimator: Any, X: Any, y: Any, seed: int, **fit_params: Any) -> Any:
    """A fitted copy, with `seed` for each `random_state` that was left open."""
    if isinstance(estimator, FrozenEstimator):
        return estimator
    if (y == y[0]).all():  # Most classifiers refuse a single class.
        return DummyClassifier().fit(X, y)
    model = clone(estimator)
    params = model.get_params()
    unset = [name for name in params if name.endswith("random_state") and params[name] is None]
    model.set_params(**dict.fromkeys(unset, seed))
    if "sample_weight" in fit_params and not get_config()["enable_metadata_routing"]:
        last, prefix = model, ""
        while steps := getattr(last, "steps", ()):
            last, prefix = steps[-1][1], f"{prefix}{steps[-1][0]}__"
        fit_params[f"{prefix}sample_weight"] = fit_params.pop("sample_weight")
    (model := with_any_labels(model)).fit(X, y, **fit_params)
    return model


def predicted_codes(model: Any, X: Any, classes: Any) -> Integers:
    """The position in `classes` of each prediction."""
    return np.asarray(np.searchsorted(classes, model.predict(X)), dtype=np.int64)


def probabilities(model: Any, X: Any, classes: Any) -> Floats:
    """One column for each of `classes`, from the best that the model offers."""
    known = np.searchsorted(classes, getattr(model, "classes_", classes))
    table = np.zeros((X.shape[0], len(classes)))
    if hasattr(model, "predict_proba"):
        table[:, known] = model.predict_proba(X)
        return table
    margins = model.decision_function(X) if hasattr(model, "decision_function") else table[:, :0]
    margins = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
    if margins.shape[1] == len(known):
        table[:, known] = special.softmax(margins, axis=1)
    else:
        table[np.arange(len(table)), predicted_codes(model, X, classes)] = 1
    return table


def confidences(model: Any, X: Any, classes: Any) -> Floats:
    """The largest probability of each row."""
    batches = gen_batches(X.shape[0], 1 + MAX_BATCH_CELLS // len(classes))
    return np.hstack([probabilities(model, take(X, each), classes).max(axis=1) for each in batches])


@dataclass(frozen=True)
class ScoreInputs:
    """Training and test rows, as given (`X`) and encoded (`points`), less those held out.

    `model` was fitted to `model_rows` rows, of which the training sample is part.
    `validation_model()` gives one like it that was not fitted to the rows that `validation` marks.
    `is_default` says that the user gave no estimator.
    `codes` are positions in `classes`, and `sources` those in `X` of the columns of `points`.
    """

    model: Any
    is_default: bool
    model_rows: int
    classes: Any
    X: Any
    points: Floats
    sources: Integers
    codes: Integers
    validation: Mask
    validation_model: Callable[[], Any]
    X_test: Any
    test_points: Floats
    rejection_rate: float
    rng: Rng

    def seed(self) -> int:
        return int(self.rng.integers(2**31))


class Score(Protocol):
    min_threshold: float
    """A row that scores no more than this is selected, even with rejection left to spend."""

    budget_share: float
    """How much of the rejection rate is worth spending."""

    def __call__(self, X: Any, points: Floats) -> Floats:
        """Higher where there is more reason to abstain. It depends on each row alone."""
