"""The default score: the estimated chance of a mistake, raised where the test rows are suspect.

Most natural shifts leave that estimate good, and distrusting rows for their density ratio then only
adds mistakes. So the ratio counts only in suspect piles, and if the test rows are one narrow slice.
The constants of this package were set on the tuning tables of `benchmarks.selective`.
"""

import contextlib
import warnings
from typing import Any

import numpy as np
from scipy import optimize, special
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from pqverify.engine.arrays import Floats, Integers
from pqverify.learners.selective.models import (
    MAX_DENSE_CLASSES,
    MAX_FOREST_ROWS,
    ScoreInputs,
    fitted,
    predicted_codes,
    probabilities,
    take,
)
from pqverify.learners.selective.piles import Piles
from pqverify.learners.selective.shift import (
    DensityRatio,
    Remoteness,
    UnseenValues,
    means_differ,
    narrowness,
)

# Boosting grows a tree for each class in each round.
_MAX_BOOSTED_CLASSES = 16
_MIN_ENSEMBLE_ROWS, _MIN_VALIDATION_ROWS = 30, 40
_SMOOTHING = 0.003
# Few validation rows leave the weights near equal. A member with less weight is not worth its time.
_WEIGHT_PENALTY, _MIN_WEIGHT = 6.0, 0.03
# The weights are validated with no shift, so the model's own doubts always keep this share.
_OWN_SHARE = 0.2
_RANDOMISED_TREES, _LEAF_ROWS, _BOOSTED_TREES = 40, 5, 60
_ROUNDS, _PRIOR_ROWS = 50, 20
# A drift can pass for new shares of the classes, so shares that explain only part count little.
_EXPLAINED_POWER = 4
# However sure the ensemble is, it has only seen the training distribution.
_MIN_ERROR = 0.005
# With no sign of a shift, abstaining costs as much on test as on training, and saves less.
_UNSHIFTED_SHARE = 0.6
# Beside suspect piles, a smaller density ratio is mostly noise, and a larger one a missed pile.
_MAX_RATIO_BESIDE_PILES = 10.0
# The trees understate the ratio at the edge of a slice, so it is raised to this power.
_SLICE_POWER = 3


def _members(inputs: ScoreInputs) -> list[Any]:
    """Models that err in different ways, less those that would cost far more than the user's."""
    classes, members = len(inputs.classes), [LogisticRegression()]
    if classes > MAX_DENSE_CLASSES or len(inputs.points) < _MIN_ENSEMBLE_ROWS:
        return []
    if inputs.model_rows <= MAX_FOREST_ROWS:
        share = min(0.5, 3 / np.sqrt(inputs.points.shape[1]))
        members.append(
            ExtraTreesClassifier(_RANDOMISED_TREES, max_features=share, min_samples_leaf=_LEAF_ROWS)
        )
    if classes <= _MAX_BOOSTED_CLASSES and inputs.validation.sum() >= _MIN_VALIDATION_ROWS:
        small = {"max_leaf_nodes": 12, "max_features": 0.4, "max_bins": 63}
        members.append(
            HistGradientBoostingClassifier(
                learning_rate=0.12, max_iter=_BOOSTED_TREES, l2_regularization=1.0, **small
            )
        )
    return members


class _Ensemble:
    """A weighted geometric mean of the user's model and others, with weights that are validated.

    If the user's model is the best of them, it gets the weight, and this is near its confidence.
    """

    def __init__(self, inputs: ScoreInputs) -> None:
        self._codes, members = np.arange(len(inputs.classes)), _members(inputs)
        weights = np.full(1 + len(members), 1 / (1 + len(members)))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            if members and inputs.validation.sum() >= _MIN_VALIDATION_ROWS:
                # The user's estimator may refuse the smaller sample, which can lack a class.
                with contextlib.suppress(ValueError):
                    weights = self._validated(inputs, members, weights)
            self._own_weight = weights[0]
            self._members = [
                (weight, fitted(member, inputs.points, inputs.codes, inputs.seed()))
                for weight, member in zip(weights[1:], members, strict=True)
                if weight >= _MIN_WEIGHT
            ]

    def _validated(self, inputs: ScoreInputs, members: list[Any], equal: Floats) -> Floats:
        rows, points, codes = inputs.validation, inputs.points, inputs.codes
        X = take(inputs.X, np.flatnonzero(rows))
        unseen = [probabilities(inputs.validation_model(), X, inputs.classes)]
        for member in members:
            model = fitted(member, points[~rows], codes[~rows], inputs.seed())
            unseen.append(probabilities(model, points[rows], self._codes))
        logs, truth = np.log(np.array(unseen) + _SMOOTHING), (np.arange(rows.sum()), codes[rows])

        def loss(weights: Floats) -> float:
            likelihood = special.log_softmax(np.tensordot(weights, logs, 1), axis=1)[truth].sum()
            return float(_WEIGHT_PENALTY * ((weights - equal) ** 2).sum() - likelihood)

        return np.asarray(optimize.minimize(loss, equal, bounds=[(0, None)] * len(equal)).x)

    def __call__(self, own: Floats, points: Floats) -> Floats:
        """The chance of each class under the training distribution, given the model's `own`."""
        if not self._members:
            return own
        pooled = self._own_weight * np.log(own + _SMOOTHING)
        for weight, member in self._members:
            pooled += weight * np.log(probabilities(member, points, self._codes) + _SMOOTHING)
        return np.asarray((1 - _OWN_SHARE) * special.softmax(pooled, axis=1) + _OWN_SHARE * own)


def _reweighted(chances: Floats, class_ratios: Floats) -> Floats:
    tilted = chances * class_ratios
    tilted /= tilted.sum(axis=1, keepdims=True)
    return tilted


def _class_ratios(inputs: ScoreInputs, test: Floats, chances: Floats) -> Floats:
    """How much commoner each class is among the test rows, by expectation-maximisation.

    Other shifts mislead that estimate, so it counts only as far as it explains the columns' means.
    """
    counts = np.bincount(inputs.codes, minlength=len(inputs.classes)) + 1
    shares, ratios = counts / counts.sum(), np.ones(len(counts))
    for _ in range(_ROUNDS):
        expected = _reweighted(chances, ratios).sum(axis=0) + _PRIOR_ROWS * shares
        ratios = expected / expected.sum() / shares
    before, after = (
        np.sum((test.mean(axis=0) - np.average(inputs.points, 0, weights)) ** 2)
        for weights in (None, ratios[inputs.codes])
    )
    explained = max(0.0, 1 - after / before) if before else 0.0
    return np.asarray(ratios ** (explained**_EXPLAINED_POWER))


def _errors(chances: Floats, predicted: Integers) -> Floats:
    return np.asarray(1 + _MIN_ERROR - chances[np.arange(len(chances)), predicted])


class RiskScore:
    """The logarithm of the chance of a mistake, times the density ratio where rows look chosen."""

    min_threshold = float(np.log(4 * _MIN_ERROR))
    distrusts_every_shift = False

    def __init__(self, inputs: ScoreInputs) -> None:
        self._model, self._classes = inputs.model, inputs.classes
        self._ensemble, self._remoteness = _Ensemble(inputs), Remoteness(inputs.points)
        self._unseen = UnseenValues(inputs)
        self._predicts_likeliest = self._is_likeliest(inputs)
        self._class_ratios, self._power = np.ones(len(self._classes)), 0.0
        self._piles: Piles | None = None
        self._ratio: DensityRatio | None = None
        self.budget_share = _UNSHIFTED_SHARE
        if len(inputs.test_points):
            self._learn_shift(inputs)

    def _learn_shift(self, inputs: ScoreInputs) -> None:
        train, test, always = inputs.points, inputs.test_points, self.distrusts_every_shift
        piles = Piles(train, test)
        self._power = 1.0 if always else _SLICE_POWER * narrowness(train, test)
        suspect = always or piles.unexplained
        # With many classes, the chances of all the test rows would take too much memory.
        if not always and len(self._classes) <= MAX_DENSE_CLASSES:
            chances, predicted = self._chances(inputs.X_test, test)
            suspect = piles.are_suspect(_errors(chances, predicted))
            # Piles that were added would skew the shares of the classes.
            ordinary = ~(piles.inside & (suspect or piles.unexplained))
            if ordinary.any() and not self._power:
                self._class_ratios = _class_ratios(inputs, test[ordinary], chances[ordinary])
        self._piles = piles if suspect and piles.inside.any() else None
        if self._power or self._piles:
            self._ratio = DensityRatio(train, test, inputs.seed())
        if self._ratio or means_differ(train, test):
            self.budget_share = 1.0

    def _is_likeliest(self, inputs: ScoreInputs) -> bool:
        """Whether it predicts its likeliest class, which saves a call. A large sample shows it."""
        if inputs.is_default:
            return True
        if inputs.model_rows <= MAX_FOREST_ROWS or len(self._classes) > MAX_DENSE_CLASSES:
            return False
        likeliest = probabilities(self._model, inputs.X, self._classes).argmax(axis=1)
        return bool((likeliest == predicted_codes(self._model, inputs.X, self._classes)).all())

    def _chances(self, X: Any, points: Floats) -> tuple[Floats, Integers]:
        """The chance of each class under the training distribution, and the class predicted."""
        own = probabilities(self._model, X, self._classes)
        if self._predicts_likeliest:
            predicted = own.argmax(axis=1)
        else:
            predicted = predicted_codes(self._model, X, self._classes)
        return self._ensemble(own, points), predicted

    def __call__(self, X: Any, points: Floats) -> Floats:
        chances, predicted = self._chances(X, points)
        risk = _errors(_reweighted(chances, self._class_ratios), predicted)
        risk += self._unseen(points) + self._remoteness(points)
        if self._ratio:
            ratios = self._ratio(points)
            if self._piles:
                # The rows that were added to a pile count as mistakes.
                usual = np.where(self._piles.hold(points), 1, _MAX_RATIO_BESIDE_PILES)
                risk += np.maximum(ratios - usual, 0)
            if not self.distrusts_every_shift:
                # One ratio for the whole slice leaves its rows in the order of their risk.
                ratios = np.minimum(ratios, self._ratio.floor)
            # Adding 1 keeps noise in the ratio from hiding a likely mistake.
            risk *= ((1 + ratios) / 2) ** self._power
        return np.asarray(np.log(risk))


class DensityRatioScore(RiskScore):
    """The same, with the density ratio counted in full whatever the test rows look like.

    The product is the test mistakes that abstaining saves for each unit of training mass, so by the
    Neyman-Pearson lemma it is the best use of a budget of training rejection.
    """

    distrusts_every_shift = True
