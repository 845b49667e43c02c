"""A forest whose size does not grow with the number of classes."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.tree import DecisionTreeRegressor

from pqverify.engine.arrays import Floats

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
