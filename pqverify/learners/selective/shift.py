"""How the test rows differ from the training rows: far away, in one slice, or in some columns."""

import numpy as np
import pandas as pd
from scipy import special
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.metrics import euclidean_distances
from sklearn.neighbors import NearestNeighbors

from pqverify.engine.arrays import Floats, Integers
from pqverify.learners.selective.models import ScoreInputs

# Rounding leaves equal rows less than this far apart.
_MIN_DISTANCE = 1e-4
# Past this, a k-d tree is slower than comparing with every row.
_MAX_TREE_COLUMNS = 6
_LANDMARKS = 128
# A row is remote from 2 times the distance within which 99% of the training rows have a neighbour.
# Near copies, as in a time series, make that distance tiny, so it is at least one deviation.
_REMOTE, _MIN_REACH = (2.0, 3.0), 1.0
# The test rows begin to look like one narrow slice if three quarters of them have the first density
# ratio, and surely do at the second. Most natural shifts stayed under 1.5.
_NARROWED = (1.8, 3.0)
# That ratio is measured in balls of this share of the test rows. Smaller balls would fall within
# one person's rows in a panel, or one hour's in a time series.
_BALL_SHARE, _MIN_BALL_ROWS, _MIN_TEST_ROWS = 0.1, 15, 10
_MAX_CENTRES = 300
_FLOOR_QUANTILE = 0.15
_TREES, _SHRINKAGE, _SHIFT_LEVEL = 40, 0.05, 0.01


def _nearest_row(points: Floats) -> NearestNeighbors:
    algorithm = "kd_tree" if points.shape[1] <= _MAX_TREE_COLUMNS else "brute"
    return NearestNeighbors(n_neighbors=1, algorithm=algorithm).fit(points)


def _keys(points: Floats) -> pd.Series:
    """A number for each row, which equal rows share."""
    return pd.util.hash_pandas_object(pd.DataFrame(points + 0.0), index=False)


def spaced(rows: Floats, most: int) -> Floats:
    """Evenly spaced ones among the rows."""
    return rows[:: 1 + (len(rows) - 1) // most]


def to_training(centres: Floats, train: Floats) -> tuple[Floats, Floats]:
    """The distances to all training rows from each centre, and from the one nearest to it.

    The second tell rows that have only moved from rows that lie closer together than before.
    """
    distances = euclidean_distances(centres, train)
    return distances, euclidean_distances(train[distances.argmin(axis=1)], train)


def means_differ(train: Floats, test: Floats) -> bool:
    """Whether the mean of some column has moved by more than chance allows."""
    spread = np.vstack([train, test]).std(axis=0) * np.sqrt(1 / len(train) + 1 / len(test))
    limit = -special.ndtri(_SHIFT_LEVEL / 2 / train.shape[1]) * spread + _MIN_DISTANCE
    return bool((np.abs(train.mean(axis=0) - test.mean(axis=0)) > limit).any())


class Remoteness:
    """0 for a row near the training rows, and 1 where they say nothing about its label."""

    def __init__(self, train: Floats) -> None:
        self._nearest = _nearest_row(train)
        self._landmarks = _nearest_row(spaced(train, _LANDMARKS))
        self._reach = max(float(np.quantile(self._nearest.kneighbors()[0], 0.99)), _MIN_REACH)

    def __call__(self, points: Floats) -> Floats:
        distances = self._landmarks.kneighbors(points)[0][:, 0]
        # Most rows are near one of a few training rows, which saves comparing them with all.
        if (far := distances > _REMOTE[0] * self._reach).any():
            distances[far] = self._nearest.kneighbors(points[far])[0][:, 0]
        return np.asarray(np.interp(distances / self._reach, _REMOTE, (0, 1)))


def narrowness(train: Floats, test: Floats) -> float:
    """From 0 to 1, how surely most test rows lie closer together than the training rows do."""
    if len(test) < _MIN_TEST_ROWS:
        return 0.0
    rows = min(max(_MIN_BALL_ROWS, int(_BALL_SHARE * len(test))), len(test) // 2)
    distances = euclidean_distances(centres := spaced(test, _MAX_CENTRES), test)
    radii = np.partition(distances, rows, axis=1)[:, [rows]] + _MIN_DISTANCE
    in_test = (distances <= radii).sum(axis=1) - 1
    in_train = np.maximum(*((each <= radii).sum(axis=1) for each in to_training(centres, train)))
    ratios = in_test / len(test) * len(train) / np.maximum(in_train, 1)
    return float(np.interp(np.quantile(ratios, 0.25), _NARROWED, (0, 1)))


class DensityRatio:
    """The ratio of test to training density, from trees that tell the two samples apart.

    `floor` is a ratio that most of the test rows reach.
    """

    def __init__(self, train: Floats, test: Floats, seed: int) -> None:
        rows, self._size_ratio = np.vstack([train, test]), len(train) / len(test)
        share = min(0.5, 3 / np.sqrt(rows.shape[1]))
        self._trees = ExtraTreesClassifier(
            _TREES, min_samples_leaf=2, max_features=share, bootstrap=True, oob_score=True
        )
        self._trees.set_params(random_state=seed).fit(rows, np.arange(len(rows)) >= len(train))
        # A row of the test sample is no evidence about itself, so it scores as a new row would.
        out_of_bag = self._trees.oob_decision_function_[len(train) :, 1]
        self._out_of_bag = pd.Series(out_of_bag).groupby(_keys(test)).mean()
        self.floor = float(np.quantile(self._as_ratios(out_of_bag), _FLOOR_QUANTILE))

    def _as_ratios(self, chances: Floats) -> Floats:
        """From the chances that rows are test rows. Shrinking them keeps the ratios finite."""
        chances = chances + _SHRINKAGE * (1 / (1 + self._size_ratio) - chances)
        return np.asarray(chances / (1 - chances) * self._size_ratio)

    def __call__(self, points: Floats) -> Floats:
        seen, new = self._out_of_bag.reindex(_keys(points)), self._trees.predict_proba(points)
        return self._as_ratios(np.where(seen.isna(), new[:, 1], seen))


def column_shares(points: Floats, codes: Integers, sources: Integers) -> Floats:
    """Each source column's share of the impurity that shallow trees remove; 0 if there is none."""
    shallow = {"max_depth": 4, "max_features": 0.5, "min_weight_fraction_leaf": 0.02}
    trees = RandomForestClassifier(30, class_weight="balanced", random_state=0, **shallow)
    return np.bincount(sources, trees.fit(points, codes).feature_importances_).astype(float)


class UnseenValues:
    """A new category or an empty cell does harm as far as the label rests on its column."""

    def __init__(self, inputs: ScoreInputs) -> None:
        train, sources = inputs.points, inputs.sources
        changed = (np.ptp(train, axis=0) == 0) & (inputs.test_points != train[0]).any(axis=0)
        self._columns, self._shares = np.flatnonzero(changed), np.zeros(0)
        self._usual = train[0, changed]
        if changed.any():
            self._shares = column_shares(train, inputs.codes, sources)[sources[changed]]

    def __call__(self, points: Floats) -> Floats:
        """What it adds to the chance of a mistake: a half, if the label rests on nothing else."""
        return np.asarray((points[:, self._columns] != self._usual) @ self._shares / 2)
