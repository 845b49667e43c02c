"""The default score: the test mistakes that abstaining saves, for each unit of training mass.

That is the chance of a mistake times the density ratio, and by the Neyman-Pearson lemma the
best use of a rejection budget is where it is largest. Both factors are estimates.
"""

import warnings
from typing import Any

import numpy as np
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from pqverify.engine.arrays import Floats
from pqverify.learners.selective.models import (
    Samples,
    bagged_trees,
    fitted,
    predicted_codes,
    probabilities,
)
from pqverify.learners.selective.shift import DensityRatio, Neighbours, nearest_rows

_TIE_WEIGHT = 0.01
_TREES = 50
_SMOOTHING = 0.002
_POWERS = (0.3, 5.0)


class _Ensemble:
    def __init__(self, samples: Samples, own_neighbours: Neighbours) -> None:
        """`own_neighbours` has, for each training row, the nearest other ones."""
        points, self._codes = samples.points, samples.codes
        self._classes = np.arange(len(samples.classes))
        self._trees = bagged_trees(points, self._codes, _TREES, 1, samples.seed())
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._linear = fitted(LogisticRegression(), points, self._codes, samples.seed())
        # The user's model counts for more when it has seen more rows than the others.
        self._model_weight = 2 * np.sqrt(samples.model_rows / len(points))
        out_of_bag = np.zeros((len(points), len(self._classes)))
        out_of_bag[:, self._trees.classes_] = self._trees.oob_decision_function_
        unseen = self._pooled(out_of_bag, out_of_bag, points, own_neighbours)
        truth = np.arange(len(points)), self._codes
        self._power = optimize.minimize_scalar(
            lambda power: -special.log_softmax(power * unseen, axis=1)[truth].mean(),
            bounds=_POWERS,
        ).x

    def __call__(self, own: Floats, points: Floats, neighbours: Neighbours) -> Floats:
        """The chance of each class, as it would be under the training distribution."""
        trees = probabilities(self._trees, points, self._classes)
        pooled = self._pooled(own, trees, points, neighbours)
        return np.asarray(special.softmax(self._power * pooled, axis=1))

    def _pooled(
        self, model: Floats, trees: Floats, points: Floats, neighbours: Neighbours
    ) -> Floats:
        # The farthest neighbour weighs nothing, so it does not matter how a tie for it is broken.
        weights = neighbours[0][:, -1:] - neighbours[0]
        votes = _TIE_WEIGHT * trees + _TIE_WEIGHT**2
        np.add.at(votes, (np.arange(len(points))[:, None], self._codes[neighbours[1]]), weights)
        votes /= votes.sum(axis=1, keepdims=True)
        linear = probabilities(self._linear, points, self._classes)
        mean = (self._model_weight * model + trees + linear + votes) / (self._model_weight + 3)
        return np.asarray(np.log(mean + _SMOOTHING / len(self._classes)))


_ROUNDS = 50
_PRIOR_ROWS = 20


def reweighted(chances: Floats, class_ratios: Floats) -> Floats:
    tilted = chances * class_ratios
    return np.asarray(tilted / tilted.sum(axis=1, keepdims=True))


def class_ratios(chances: Floats, row_weights: Floats, train_shares: Floats) -> Floats:
    """Maximum likelihood by expectation-maximisation, drawn a little towards no shift."""
    ratios = np.ones(len(train_shares))
    for _ in range(_ROUNDS):
        counts = row_weights @ reweighted(chances, ratios) + _PRIOR_ROWS * train_shares
        ratios = counts / counts.sum() / train_shares
    return ratios


_NEIGHBOURS = 20
# However sure the ensemble is, it has only seen the training distribution.
_MIN_ERROR = 0.005
# With no sign of a shift, abstaining costs as much on test as on training, and saves less.
_UNSHIFTED_SHARE = 0.6
_PILED = 2.0


class RiskScore:
    """The logarithm of error x (1 + ratio) / 2, which is the error where nothing has shifted.

    Adding 1 keeps noise in the ratio from hiding a likely mistake.
    """

    min_threshold = float(np.log(4 * _MIN_ERROR))

    def __init__(self, samples: Samples) -> None:
        self._model, self._classes = samples.model, samples.classes
        self._nearest = nearest_rows(samples.points, min(_NEIGHBOURS, len(samples.points) - 1))
        own = self._nearest.kneighbors()
        self._ensemble = _Ensemble(samples, own)
        self._ratio = DensityRatio(samples, own[0]) if len(samples.test_points) else None
        self._class_ratios = np.ones(len(self._classes))
        self.budget_share = _UNSHIFTED_SHARE
        if self._ratio:
            chances, _, excess = self._estimates(samples.X_test, samples.test_points)
            counts = np.bincount(samples.codes, minlength=len(self._classes)) + 1
            # Piled or remote rows say little about the classes of the rest.
            self._class_ratios = class_ratios(chances, np.exp(-excess), counts / counts.sum())
            if self._ratio.shifted or (excess > _PILED).mean() > samples.rejection_rate / 4:
                self.budget_share = 1.0

    def __call__(self, X: Any, points: Floats) -> Floats:
        chances, broad, excess = self._estimates(X, points)
        predicted = np.arange(len(points)), predicted_codes(self._model, X, self._classes)
        error = 1 + _MIN_ERROR - reweighted(chances, self._class_ratios)[predicted]
        return np.asarray(np.log(error * (1 + broad) / 2) + excess)

    def _estimates(self, X: Any, points: Floats) -> tuple[Floats, Floats, Floats]:
        neighbours = self._nearest.kneighbors(points)
        own = probabilities(self._model, X, self._classes)
        chances = self._ensemble(own, points, neighbours)
        if self._ratio is None:
            return chances, np.ones(len(points)), np.zeros(len(points))
        return chances, *self._ratio(points, neighbours[0])
