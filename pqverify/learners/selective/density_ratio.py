"""How much denser the test rows are than the training rows at a point, on two scales.

Trees see a broad shift, but their ratio saturates. Distances to the nearest rows see test rows
piled on one spot, or lying far from all training rows, and have no ceiling.
"""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from pqverify.engine.arrays import Floats, Integers
from pqverify.learners.selective.committee import bagged_trees
from pqverify.learners.selective.evidence import Evidence

_RANKS = (1, 3)
# With no shift, the log ratio by nearest neighbours is about logistic: 1 row in 150 passes 5.
_CHANCE_LEVEL = 5.0
_SHRINKAGE = 0.05
_RESOLUTION = 0.02


def nearest_rows(points: Floats, count: int) -> NearestNeighbors:
    return NearestNeighbors(n_neighbors=min(count, len(points))).fit(points)


def _intrinsic_dimension(own_distances: Floats, columns: int) -> float:
    """The maximum-likelihood estimate from how distances grow with rank, where none is 0."""
    apart = own_distances[own_distances[:, 0] > 1e-6]
    growth = float(np.log(apart[:, -1:] / apart).mean()) if len(apart) else 0.0
    return float(np.clip(1 / max(growth, 1e-9), 1, columns))


class DensityRatio:
    def __init__(self, evidence: Evidence, own_distances: Floats) -> None:
        """`own_distances` has, for each training row, those to the nearest other ones."""
        train, test = evidence.points, evidence.test_points
        self._test, self._test_share = test, len(test) / (len(train) + len(test))
        is_test = np.repeat([0, 1], [len(train), len(test)])
        self._trees = bagged_trees(np.vstack([train, test]), is_test, 2, evidence.seed())
        out_of_bag = self._trees.oob_decision_function_[len(train) :, 1]
        copies = np.unique(test, axis=0, return_inverse=True)[1]
        self._out_of_bag = (np.bincount(copies, out_of_bag) / np.bincount(copies))[copies]
        self._nearest = nearest_rows(test, max(_RANKS) + 1)
        self._dimension = _intrinsic_dimension(own_distances, train.shape[1])
        self._blur = _RESOLUTION * (float(np.median(own_distances[:, -1])) or 1.0) + 1e-6

    def __call__(self, points: Floats, train_distances: Floats) -> tuple[Floats, Floats]:
        """The broad ratio, and the log of what the local one has beyond chance.

        A row of the test sample is no evidence about itself, so it scores as a new row would.
        """
        distances, rows = self._nearest.kneighbors(points)
        seen = (points == self._test[rows[:, 0]]).all(axis=1)
        others = np.where(seen[:, None], distances[:, 1:], distances[:, :-1])
        return self._broad(points, seen, rows[:, 0]), self._local(train_distances, others)

    def _broad(self, points: Floats, seen: np.ndarray, twins: Integers) -> Floats:
        chance = np.where(seen, self._out_of_bag[twins], self._trees.predict_proba(points)[:, 1])
        chance += _SHRINKAGE * (self._test_share - chance)
        ratio: Floats = chance / (1 - chance) * (1 - self._test_share) / self._test_share
        return ratio

    def _local(self, to_train: Floats, to_test: Floats) -> Floats:
        excess = np.zeros(len(to_train))
        for rank in (each for each in _RANKS if each <= min(to_train.shape[1], to_test.shape[1])):
            train, test = (each[:, :rank].mean(axis=1) + self._blur for each in (to_train, to_test))
            log_ratio = self._dimension * np.log(train / test) + np.log(1 / self._test_share - 1)
            excess = np.maximum(excess, np.sqrt(rank) * log_ratio - _CHANCE_LEVEL)
        return excess
