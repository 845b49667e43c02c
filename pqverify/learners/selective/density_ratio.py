"""How much denser the test rows are than the training rows at a point, on two scales.

Trees see a broad shift, but their ratio saturates. Distances to the nearest rows see test rows
piled on one spot, or lying far from all training rows, and have no ceiling.
"""

import numpy as np
from scipy import stats

from pqverify.engine.arrays import Floats, Mask
from pqverify.learners.selective.committee import bagged_trees
from pqverify.learners.selective.evidence import Evidence
from pqverify.learners.selective.neighbours import TOUCHING, intrinsic_dimension, nearest_rows

_TREES, _LEAF_ROWS = 80, 2
_RANKS = (1, 3)
# With no shift, the log ratio by nearest neighbours is about logistic: 1 row in 150 passes 5.
_CHANCE_LEVEL = 5.0
_SHRINKAGE = 0.05
_RESOLUTION = 0.02
_SHIFT_LEVEL = 0.01


class DensityRatio:
    """`shifted` is whether the trees tell the two samples apart better than chance would."""

    def __init__(self, evidence: Evidence, own_distances: Floats) -> None:
        """`own_distances` has, for each training row, those to the nearest other ones."""
        train, test = evidence.points, evidence.test_points
        self._size_ratio = len(train) / len(test)
        rows, is_test = np.vstack([train, test]), np.repeat([0, 1], [len(train), len(test)])
        self._trees = bagged_trees(rows, is_test, _TREES, _LEAF_ROWS, evidence.seed())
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

        A row of the test sample is no evidence about itself, so it scores as a new row would.
        """
        distances, rows = self._nearest.kneighbors(points)
        twins = rows[:, 0]
        seen: Mask = (points == self._test[twins]).all(axis=1)
        to_test = np.where(seen[:, None], distances[:, 1:], distances[:, :-1])
        chance = np.where(seen, self._out_of_bag[twins], self._trees.predict_proba(points)[:, 1])
        chance += _SHRINKAGE * (1 / (1 + self._size_ratio) - chance)
        # Repeated records are common and their distance of 0 says little, so they are counted.
        repeats = (self._copies[twins] - 1) * (seen & (to_train[:, 0] > TOUCHING))
        excess = np.maximum(self._crowding(to_train, to_test), np.log1p(repeats * self._size_ratio))
        return chance / (1 - chance) * self._size_ratio, excess

    def _crowding(self, to_train: Floats, to_test: Floats) -> Floats:
        excess = np.zeros(len(to_train))
        for rank in (each for each in _RANKS if each <= min(to_train.shape[1], to_test.shape[1])):
            train, test = (each[:, :rank].mean(axis=1) + self._blur for each in (to_train, to_test))
            log_ratio = self._dimension * np.log(train / test) + np.log(self._size_ratio)
            excess = np.maximum(excess, np.sqrt(rank) * log_ratio - _CHANCE_LEVEL)
        return excess
