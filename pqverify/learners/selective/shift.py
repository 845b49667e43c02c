"""How much denser the test rows are than the training rows at a point, and in which columns.

Trees see a broad shift, but their ratio saturates. Distances to the nearest rows see test rows
piled on one spot, or lying far from all training rows, and have no ceiling.
"""

from typing import TypeAlias

import numpy as np
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import NearestNeighbors

from pqverify.engine.arrays import Floats, Integers, Mask
from pqverify.learners.selective.models import Samples, bagged_trees

_MIN_DISTANCE = 1e-4
"""Rounding leaves equal rows less than this far apart."""

# Past this, a k-d tree is slower than comparing with every row.
_MAX_TREE_COLUMNS = 6


Neighbours: TypeAlias = tuple[Floats, Integers]
"""The distances from each point to its nearest rows, nearest first, and those rows."""


def nearest_rows(points: Floats, count: int) -> NearestNeighbors:
    algorithm = "kd_tree" if points.shape[1] <= _MAX_TREE_COLUMNS else "brute"
    return NearestNeighbors(n_neighbors=min(count, len(points)), algorithm=algorithm).fit(points)


def intrinsic_dimension(own_distances: Floats, columns: int) -> float:
    """The maximum-likelihood estimate from how distances grow with rank, where none is 0."""
    apart = own_distances[own_distances[:, 0] > _MIN_DISTANCE]
    growth = float(np.log(apart[:, -1:] / apart).mean()) if len(apart) else 0.0
    return float(np.clip(1 / max(growth, 1e-9), 1, columns))


_TREES, _LEAF_ROWS = 80, 2
_RANKS = (1, 3)
# With no shift, the log ratio by nearest neighbours is about logistic: 1 row in 150 passes 5.
_CHANCE_LEVEL = 5.0
_SHRINKAGE = 0.05
_RESOLUTION = 0.02
_SHIFT_LEVEL = 0.01


class DensityRatio:
    """`shifted` is whether the trees tell the two samples apart better than chance would."""

    def __init__(self, samples: Samples, own_distances: Floats) -> None:
        """`own_distances` has, for each training row, those to the nearest other ones."""
        train, test = samples.points, samples.test_points
        self._size_ratio = len(train) / len(test)
        rows, is_test = np.vstack([train, test]), np.repeat([0, 1], [len(train), len(test)])
        self._trees = bagged_trees(rows, is_test, _TREES, _LEAF_ROWS, samples.seed())
        on_train, on_test = np.split(self._trees.oob_decision_function_[:, 1], [len(train)])
        separation = stats.mannwhitneyu(on_test, on_train, alternative="greater")
        self.shifted = bool(separation.pvalue < _SHIFT_LEVEL)
        self._test, groups, self._copies = np.unique(
            test, axis=0, return_inverse=True, return_counts=True
        )
        self._out_of_bag = np.bincount(groups, on_test) / self._copies
        self._nearest = nearest_rows(self._test, max(_RANKS) + 1)
        self._dimension = intrinsic_dimension(own_distances, train.shape[1])
        self._blur = _RESOLUTION * max(float(np.median(own_distances[:, -1])), 0.01)

    def __call__(self, points: Floats, to_train: Floats) -> tuple[Floats, Floats]:
        """The broad ratio, and the log of what the local one has beyond chance.

        A row of the test sample is no samples about itself, so it scores as a new row would.
        """
        distances, rows = self._nearest.kneighbors(points)
        closest = rows[:, 0]
        seen: Mask = (points == self._test[closest]).all(axis=1)
        to_test = np.where(seen[:, None], distances[:, 1:], distances[:, :-1])
        chance = np.where(seen, self._out_of_bag[closest], self._trees.predict_proba(points)[:, 1])
        chance += _SHRINKAGE * (1 / (1 + self._size_ratio) - chance)
        # Repeated records are common and their distance of 0 says little, so they are counted.
        repeats = (self._copies[closest] - 1) * (seen & (to_train[:, 0] > _MIN_DISTANCE))
        excess = np.maximum(
            self._local_excess(to_train, to_test), np.log1p(repeats * self._size_ratio)
        )
        return chance / (1 - chance) * self._size_ratio, excess

    def _local_excess(self, to_train: Floats, to_test: Floats) -> Floats:
        excess = np.zeros(len(to_train))
        for rank in (each for each in _RANKS if each <= min(to_train.shape[1], to_test.shape[1])):
            train, test = (each[:, :rank].mean(axis=1) + self._blur for each in (to_train, to_test))
            log_ratio = self._dimension * np.log(train / test) + np.log(self._size_ratio)
            excess = np.maximum(excess, np.sqrt(rank) * log_ratio - _CHANCE_LEVEL)
        return excess


def column_shares(abstained: Floats, trusted: Floats, sources: Integers) -> Floats:
    """Each source column's share of the impurity that shallow trees remove; 0 if there is none."""
    if not len(abstained):
        return np.zeros(sources.max() + 1)
    trees = RandomForestClassifier(
        30, max_depth=4, max_features=0.5, min_weight_fraction_leaf=0.02, class_weight="balanced"
    )
    trees.set_params(random_state=0)
    trees.fit(np.vstack([abstained, trusted]), np.repeat([1, 0], [len(abstained), len(trusted)]))
    return np.bincount(sources, trees.feature_importances_).astype(float)
