"""The classifier that predicts, and the samples that a score to abstain by is learnt from."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from pqverify.engine.arrays import Floats, Integers, Rng
from pqverify.learners.selective.encoding import Encoder

# scikit-learn's trees keep a number for each class in each node: 4 GB for a forest on 5,000 rows
# with 1,000 classes.
MAX_DENSE_CLASSES = 64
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
        self.trees_, out_of_bag = [], sparse.csr_array((len(y), len(self.classes_)))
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
            if len(y) <= _MAX_TREE_ROWS:
                unseen = np.bincount(rows, minlength=len(y)) == 0
                out_of_bag += votes[tree.apply(X)] * unseen[:, None]
        self.out_of_bag_ = out_of_bag
        return self

    @property
    def oob_decision_function_(self) -> Floats:
        votes: Floats = self.out_of_bag_.toarray() + 1e-12
        return np.asarray(votes / votes.sum(axis=1, keepdims=True))

    def predict_proba(self, X: Floats) -> Floats:
        total: Any = sum(votes[tree.apply(X)] for tree, votes in self.trees_)
        return np.asarray(total.toarray() / len(self.trees_))

    def predict(self, X: Floats) -> Any:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


# A forest's time and size grow faster than the table.
MAX_FOREST_ROWS = 20_000


def default_estimator(rows: int, classes: int) -> Any:
    if classes > MAX_DENSE_CLASSES:
        return make_pipeline(Encoder(), ManyClassForest())
    if rows <= MAX_FOREST_ROWS:
        return make_pipeline(Encoder(), RandomForestClassifier())
    boosted = HistGradientBoostingClassifier(early_stopping=False, l2_regularization=1.0)
    return make_pipeline(Encoder(), boosted)


def bagged_trees(points: Floats, codes: Integers, count: int, leaf_rows: int, seed: int) -> Any:
    """Randomised trees, with an out-of-bag estimate for each row."""
    if codes.max() >= MAX_DENSE_CLASSES:
        return ManyClassForest(count, seed).fit(points, codes)
    share = min(0.5, 3 / np.sqrt(points.shape[1]))
    trees = ExtraTreesClassifier(
        count,
        min_samples_leaf=leaf_rows,
        max_features=share,
        bootstrap=True,
        oob_score=True,
        random_state=seed,
    )
    return trees.fit(points, codes)


def fitted(estimator: Any, X: Any, y: Any, seed: int) -> Any:
    """A fitted copy, with `seed` for each `random_state` that was left open."""
    if isinstance(estimator, FrozenEstimator):
        return estimator
    if (y == y[0]).all():  # Most classifiers refuse a single class.
        return DummyClassifier().fit(X, y)
    model = clone(estimator)
    params = model.get_params()
    unset = [name for name in params if name.endswith("random_state") and params[name] is None]
    model.set_params(**dict.fromkeys(unset, seed))
    model.fit(X, y)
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


@dataclass(frozen=True)
class Samples:
    """Training and test rows, as given (`X`) and encoded (`points`), less those held out.

    `model` was fitted to `model_rows` rows, of which the training sample is part.
    `codes` are positions in `classes`.
    """

    model: Any
    model_rows: int
    classes: Any
    X: Any
    points: Floats
    codes: Integers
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
