"""Second opinions on the class of a row.

Far from the training rows a model's own confidence says little. Models that extrapolate in
different ways (by boxes, by planes and by neighbours) tend to disagree there.
"""

import warnings
from typing import Any

import numpy as np
from scipy import optimize, special
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from pqverify.engine.arrays import Floats, Integers
from pqverify.learners.selective.evidence import Evidence
from pqverify.learners.selective.many_classes import MAX_DENSE_CLASSES, ManyClassForest
from pqverify.learners.selective.models import fitted, probabilities
from pqverify.learners.selective.neighbours import Neighbours

_TIE_WEIGHT = 0.01
_TREES = 50
_SMOOTHING = 0.002
_SHARPNESS = (0.3, 5.0)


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


class Committee:
    def __init__(self, evidence: Evidence, own_neighbours: Neighbours) -> None:
        """`own_neighbours` has, for each training row, the nearest other ones."""
        points, self._codes = evidence.points, evidence.codes
        self._classes = np.arange(len(evidence.classes))
        self._trees = bagged_trees(points, self._codes, _TREES, 1, evidence.seed())
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._linear = fitted(LogisticRegression(), points, self._codes, evidence.seed())
        # The user's model counts for more when it has seen more rows than the others.
        self._model_weight = 2 * np.sqrt(evidence.model_rows / len(points))
        out_of_bag = np.zeros((len(points), len(self._classes)))
        out_of_bag[:, self._trees.classes_] = self._trees.oob_decision_function_
        unseen = self._pooled(out_of_bag, out_of_bag, points, own_neighbours)
        truth = np.arange(len(points)), self._codes
        self._sharpness = optimize.minimize_scalar(
            lambda power: -special.log_softmax(power * unseen, axis=1)[truth].mean(),
            bounds=_SHARPNESS,
        ).x

    def __call__(self, model_opinion: Floats, points: Floats, neighbours: Neighbours) -> Floats:
        """The chance of each class, as it would be under the training distribution."""
        trees = probabilities(self._trees, points, self._classes)
        pooled = self._pooled(model_opinion, trees, points, neighbours)
        chances: Floats = special.softmax(self._sharpness * pooled, axis=1)
        return chances

    def _pooled(
        self, model: Floats, trees: Floats, points: Floats, neighbours: Neighbours
    ) -> Floats:
        # The farthest neighbour weighs nothing, so it does not matter how a tie for it is broken.
        weights = neighbours.distances[:, -1:] - neighbours.distances
        votes = _TIE_WEIGHT * trees + _TIE_WEIGHT**2
        np.add.at(votes, (np.arange(len(points))[:, None], self._codes[neighbours.rows]), weights)
        votes /= votes.sum(axis=1, keepdims=True)
        linear = probabilities(self._linear, points, self._classes)
        mean = (self._model_weight * model + trees + linear + votes) / (self._model_weight + 3)
        logarithms: Floats = np.log(mean + _SMOOTHING / len(self._classes))
        return logarithms
