"""How the test rows differ from the training rows: far from them, piled up, or in some columns.

Trees see a broad shift, but their density ratio saturates. Distances to the nearest rows see test
rows piled on one spot, and have no ceiling.
"""

import numpy as np
from scipy import special
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.neighbors import NearestNeighbors

from pqverify.engine.arrays import Floats, Integers
from pqverify.learners.selective.models import Samples

# Rounding leaves equal rows less than this far apart.
_MIN_DISTANCE = 1e-4
# Past this, a k-d tree is slower than comparing with every row.
_MAX_TREE_COLUMNS = 6
_DIMENSION_NEIGHBOURS, _PILE_ROWS, _LANDMARKS = 20, 5, 128
# A row is remote from 2 times the distance within which 99% of the training rows have a neighbour.
# Near copies, as in a time series, make that distance tiny, so it is at least half a deviation.
_REMOTE, _MIN_REACH = (2.0, 3.0), 0.5
# The test rows look chosen if this share of them has a local log ratio over `_PILED`. Natural
# shifts reached about the first share, and an adversary with half of the rows far more.
_PILED, _CHOSEN_SHARES = 3.0, (0.12, 0.25)
# They also do if three quarters have this log ratio, as when they all come from one narrow slice.
_NARROWED = (0.7, 1.2)
# A row is distrusted from the first log ratio or, if the rows look chosen, from the second.
_DISTRUSTED, _MIN_DISTRUSTED_SHARE, _SLOPE = (6.0, 2.0), 0.005, 2.0
_TREES, _SHRINKAGE, _RESOLUTION, _SHIFT_LEVEL = 60, 0.05, 0.02, 0.01


def _nearest_rows(points: Floats, count: int) -> NearestNeighbors:
    algorithm = "kd_tree" if points.shape[1] <= _MAX_TREE_COLUMNS else "brute"
    return NearestNeighbors(n_neighbors=min(count, len(points)), algorithm=algorithm).fit(points)


def means_differ(train: Floats, test: Floats) -> bool:
    """Whether the mean of some column has moved by more than chance allows."""
    spread = np.vstack([train, test]).std(axis=0) * np.sqrt(1 / len(train) + 1 / len(test))
    limit = -special.ndtri(_SHIFT_LEVEL / 2 / train.shape[1]) * spread + _MIN_DISTANCE
    return bool((np.abs(train.mean(axis=0) - test.mean(axis=0)) > limit).any())


class TrainingRows:
    """Where the training rows lie, how far apart, and in how many dimensions."""

    def __init__(self, points: Floats) -> None:
        self._nearest = _nearest_rows(points, min(_PILE_ROWS, len(points) - 1))
        own = self._nearest.kneighbors(n_neighbors=min(_DIMENSION_NEIGHBOURS, len(points) - 1))[0]
        self._spacings = own[:, :_PILE_ROWS].mean(axis=1)
        self._reach = max(float(np.quantile(own[:, 0], 0.99)), _MIN_REACH)
        self._landmarks = _nearest_rows(points[:: 1 + len(points) // _LANDMARKS], 1)
        self.resolution = _RESOLUTION * max(float(np.median(own[:, -1])), 0.01)
        # The maximum-likelihood dimension, from how distances grow with rank, where none is 0.
        apart = own[own[:, 0] > _MIN_DISTANCE]
        growth = float(np.log(apart[:, -1:] / apart).mean()) if len(apart) else 0.0
        self.dimension = float(np.clip(1 / max(growth, 1e-9), 1, points.shape[1]))

    def remoteness(self, points: Floats) -> Floats:
        """0 near the training rows, and 1 where they say nothing about the label."""
        distances = self._landmarks.kneighbors(points)[0][:, 0]
        # Most rows are near one of a few training rows, which saves comparing them with all.
        if (far := distances > _REMOTE[0] * self._reach).any():
            distances[far] = self._nearest.kneighbors(points[far], 1)[0][:, 0]
        return np.asarray(np.interp(distances / self._reach, _REMOTE, (0, 1)))

    def spacing(self, points: Floats) -> Floats:
        """The distance between the training rows that are nearest, or to them if that is less.

        So test rows that have only moved, and are spread as widely as before, are no pile.
        """
        distances, rows = self._nearest.kneighbors(points)
        return np.asarray(np.minimum(distances.mean(axis=1), self._spacings[rows].mean(axis=1)))


class DensityRatio:
    """What the ratio of test to training density adds to a log score.

    `weight`, from 0 to 1, is how far the test rows look chosen. It adds nothing unless it
    `matters`.
    A row of the test sample is no evidence about itself, so it scores as a new row would.
    """

    def __init__(self, samples: Samples, train: TrainingRows, in_full: bool) -> None:
        self._train, self._test, count = train, samples.test_points, len(samples.points)
        self._size_ratio = count / len(self._test)
        self._nearest = _nearest_rows(self._test, _PILE_ROWS + 1)
        rows = np.vstack([samples.points, self._test])
        groups = np.unique(rows, axis=0, return_inverse=True)[1]
        is_test, own = np.arange(len(rows)) >= count, groups[count:]
        # A distance of 0 says little, so repeated records are counted.
        in_train, in_test = (np.bincount(groups, side)[own] for side in (~is_test, is_test))
        repeated = np.log(in_test * self._size_ratio / (in_train + 1))
        self._repeated = np.where(in_test > _PILE_ROWS, repeated, 0)
        local = self._local(self._test)[0]
        piled = float(np.interp((local > _PILED).mean(), _CHOSEN_SHARES, (0, 1)))
        narrowed = in_full or float(np.interp(np.quantile(local, 0.25), _NARROWED, (0, 1)))
        self.weight = max(piled, narrowed)
        self._distrusted = np.interp(self.weight, (0, 1), _DISTRUSTED)
        self.matters = self.weight > 0 or (local > self._distrusted).mean() > _MIN_DISTRUSTED_SHARE
        # Beside piles lie ordinary rows, on which the trees' ratio is mostly noise.
        self._power = max(piled / 2, narrowed)
        if self._power:
            share, seed = min(0.5, 3 / np.sqrt(rows.shape[1])), samples.seed()
            self._trees = ExtraTreesClassifier(
                _TREES, min_samples_leaf=2, max_features=share, bootstrap=True, oob_score=True
            )
            self._trees.set_params(random_state=seed).fit(rows, is_test)
            out_of_bag = self._trees.oob_decision_function_[count:, 1]
            self._out_of_bag = np.bincount(own, out_of_bag)[own] / in_test

    def _local(self, points: Floats) -> tuple[Floats, Integers]:
        """The log ratio by nearest rows, and each point's position in the test sample, or -1."""
        distances, rows = self._nearest.kneighbors(points)
        seen = (points == self._test[rows[:, 0]]).all(axis=1)
        position, train = np.where(seen, rows[:, 0], -1), self._train
        if len(self._test) <= _PILE_ROWS:
            return np.zeros(len(points)), position
        to_test = np.where(seen[:, None], distances[:, 1:], distances[:, :-1]).mean(axis=1)
        expected = train.spacing(points) * self._size_ratio ** (1 / train.dimension)
        closer = (expected + train.resolution) / (to_test + train.resolution)
        repeated = np.where(seen, self._repeated[position], 0)
        return np.maximum(train.dimension * np.log(closer), repeated), position

    def __call__(self, points: Floats) -> Floats:
        local, position = self._local(points)
        added: Floats = _SLOPE * np.maximum(local - self._distrusted, 0)
        if self._power:
            new = self._trees.predict_proba(points)[:, 1]
            chance = np.where(position < 0, new, self._out_of_bag[position])
            chance += _SHRINKAGE * (1 / (1 + self._size_ratio) - chance)
            # Adding 1 keeps noise in the ratio from hiding a likely mistake.
            added += self._power * np.log((1 + chance / (1 - chance) * self._size_ratio) / 2)
        return added


def column_shares(points: Floats, codes: Integers, sources: Integers) -> Floats:
    """Each source column's share of the impurity that shallow trees remove; 0 if there is none."""
    shallow = {"max_depth": 4, "max_features": 0.5, "min_weight_fraction_leaf": 0.02}
    trees = RandomForestClassifier(30, class_weight="balanced", random_state=0, **shallow)
    return np.bincount(sources, trees.fit(points, codes).feature_importances_).astype(float)


class UnseenValues:
    """A new category or an empty cell does harm as far as the label rests on its column."""

    def __init__(self, samples: Samples) -> None:
        train, sources = samples.points, samples.sources
        changed = (np.ptp(train, axis=0) == 0) & (samples.test_points != train[0]).any(axis=0)
        self._columns, self._shares = np.flatnonzero(changed), np.zeros(0)
        self._usual = train[0, changed]
        if changed.any():
            self._shares = column_shares(train, samples.codes, sources)[sources[changed]]

    def __call__(self, points: Floats) -> Floats:
        """What it adds to the chance of a mistake: a half, if the label rests on nothing else."""
        return np.asarray((points[:, self._columns] != self._usual) @ self._shares / 2)
