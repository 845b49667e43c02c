"""The algorithms of the papers, as scores to abstain by.

TDSboost runs over a TDS learner that accepts when the rows and the model's predictions have the
training sample's moments, up to degree 2. That is sound only for models that such polynomials
approximate well. Rejectron has forests in place of its exact search for a disagreeing classifier.
"""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from pqverify.boosting import FitOnce, Kind, practical_constants, tdsboost
from pqverify.engine.arrays import Classifier, Floats, Integers, Mask, Rng
from pqverify.learners.rejecting import reject_disputed
from pqverify.learners.selective.models import ScoreInputs, predicted_codes, probabilities

_TRAIN_SIZE, _TEST_SIZE, _DEPTH = 1000, 100, 12
_MIN_ROWS = 8
_MAX_PRODUCTS, _RESAMPLES, _LEVEL = 150, 100, 0.97
_MAX_VALUE, _MIN_SPREAD = 6.0, 0.1


def _constant(rows: Floats) -> Integers:
    """The user's model answers at every leaf, so only the program's selector is used."""
    return np.ones(len(rows), dtype=np.int64)


class _MomentTest:
    def __init__(self, X: Floats, y: Any, rng: Rng) -> None:
        pairs = np.column_stack(np.triu_indices(X.shape[1], 1))
        self._pairs = rng.permutation(pairs)[:_MAX_PRODUCTS].T
        terms = self._terms(X)
        self._mean, self._spread = terms.mean(axis=0), terms.std(axis=0) + _MIN_SPREAD
        counts = rng.multinomial(_TEST_SIZE, np.full(len(X), 1 / len(X)), _RESAMPLES)
        usual = np.quantile(self._gap(counts @ terms), _LEVEL)
        # The training means are uncertain too, the more so at a node with few distinct rows.
        self._tolerance = usual * np.sqrt(1 + _TEST_SIZE / len(np.unique(X, axis=0)))

    def _terms(self, rows: Floats) -> Floats:
        rows = np.clip(rows, -_MAX_VALUE, _MAX_VALUE)
        return np.hstack([rows, rows**2, rows[:, self._pairs[0]] * rows[:, self._pairs[1]]])

    def _gap(self, totals: Floats) -> Any:
        return (np.abs(totals / _TEST_SIZE - self._mean) / self._spread).max(axis=-1)

    def __call__(self, X_test: Floats) -> Classifier | None:
        return _constant if self._gap(self._terms(X_test).sum(axis=0)) <= self._tolerance else None

    def accepts_with(self, X_test: Floats, slot: int, rows: Floats) -> Mask:
        others = self._terms(np.delete(X_test, slot, axis=0)).sum(axis=0)
        return np.asarray(self._gap(others + self._terms(rows)) <= self._tolerance)


class TDSBoostScore:
    """The expected test share of the leaf that a row reaches, or 0 for an accepted leaf."""

    min_threshold, budget_share = 0.5, 1.0

    def __init__(self, inputs: ScoreInputs) -> None:
        self._model, self._classes, self._program = inputs.model, inputs.classes, None
        if not len(inputs.test_points) or len(inputs.points) < _MIN_ROWS:
            return
        rate = inputs.rejection_rate
        learner = tdsboost(
            FitOnce(_MomentTest),
            epsilon=rate,
            delta=0.05,
            train_size=_TRAIN_SIZE,
            test_size=_TEST_SIZE,
            # The classifier holds out rows of its own for the bound.
            constants=practical_constants(rate, rate).but(depth=_DEPTH, holdout_share=0),
        )
        train = self._rows(inputs.X, inputs.points)
        test = self._rows(inputs.X_test, inputs.test_points)
        self._program = learner.fit(train, inputs.codes, test, inputs.seed())

    def _rows(self, X: Any, points: Floats) -> Floats:
        predicted = predicted_codes(self._model, X, self._classes)
        return np.hstack([points, predicted[:, None] == np.arange(len(self._classes))])

    def __call__(self, X: Any, points: Floats) -> Floats:
        value = np.zeros(len(points))
        if self._program is None:
            return value
        for leaf, chance in self._program.leaf_chances(self._rows(X, points)):
            mass = leaf.test_mass + leaf.train_mass
            if leaf.kind is not Kind.ACCEPTED:
                value += chance * (leaf.test_mass / mass if mass else 1)
        return value


_TOLERANCE, _TREES = 0.02, 50
# In all, the training rows weigh this many times as much as the test rows.
_TRAIN_WEIGHT = 3


def _hypothesis(rows: Floats) -> Integers:
    """Each row carries the model's prediction as its last column."""
    return rows[:, -1].astype(np.int64)


class RejectronScore:
    """The largest vote that any of Rejectron's forests casts against the model's prediction."""

    min_threshold, budget_share = 0.5, 1.0

    def __init__(self, inputs: ScoreInputs) -> None:
        self._model, self._classes = inputs.model, inputs.classes
        self._forests: list[RandomForestClassifier] = []
        if not len(inputs.test_points):
            return
        agreed = predicted_codes(self._model, inputs.X, self._classes)
        weight = _TRAIN_WEIGHT * len(inputs.test_points) / len(agreed)

        def disagreeing(rows: Floats) -> Classifier:
            labels = np.append(agreed, (_hypothesis(rows) + 1) % len(self._classes))
            weights = np.repeat([weight, 1], [len(agreed), len(rows)])
            forest = RandomForestClassifier(_TREES, min_samples_leaf=5, random_state=inputs.seed())
            forest.fit(np.vstack([inputs.points, rows[:, :-1]]), labels, weights)
            self._forests.append(forest)
            return lambda rows: np.asarray(forest.predict(rows[:, :-1]))

        predicted = predicted_codes(self._model, inputs.X_test, self._classes)
        rows = np.column_stack([inputs.test_points, predicted])
        kept = reject_disputed(_hypothesis, disagreeing, rows, tolerance=_TOLERANCE, most_rounds=8)
        # The last forest is dropped if it disagreed on too few rows.
        del self._forests[len(kept.gains) :]

    def __call__(self, X: Any, points: Floats) -> Floats:
        predicted = np.arange(len(points)), predicted_codes(self._model, X, self._classes)
        codes = np.arange(len(self._classes))
        votes = [1 - probabilities(each, points, codes)[predicted] for each in self._forests]
        return np.asarray(np.max([np.zeros(len(points)), *votes], axis=0))
