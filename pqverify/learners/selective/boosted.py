"""TDSboost as a score, over a TDS learner made of the user's model and a test of moments.

That learner accepts when the rows and the model's predictions have the training sample's moments,
up to degree 2. This is sound only for models that such polynomials approximate well.
"""

from typing import Any

import numpy as np

from pqverify.boosting import FitOnce, Kind, practical_constants, tdsboost
from pqverify.engine.arrays import Classifier, Floats, Integers, Mask, Rng
from pqverify.learners.selective.evidence import Evidence
from pqverify.learners.selective.models import predicted_codes

_TRAIN_SIZE, _TEST_SIZE, _DEPTH = 1000, 100, 12
_MIN_ROWS = 8
_MAX_PRODUCTS, _RESAMPLES, _LEVEL = 150, 100, 0.97
_FARTHEST, _MIN_SPREAD = 6.0, 0.1


def _stand_in(rows: Floats) -> Integers:
    """The user's model answers at every leaf, so only the program's selector is used."""
    return np.ones(len(rows), dtype=np.int64)


class _MomentJudge:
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
        rows = np.clip(rows, -_FARTHEST, _FARTHEST)
        return np.hstack([rows, rows**2, rows[:, self._pairs[0]] * rows[:, self._pairs[1]]])

    def _gap(self, totals: Floats) -> Any:
        return (np.abs(totals / _TEST_SIZE - self._mean) / self._spread).max(axis=-1)

    def __call__(self, X_test: Floats) -> Classifier | None:
        return _stand_in if self._gap(self._terms(X_test).sum(axis=0)) <= self._tolerance else None

    def accepts_with(self, X_test: Floats, slot: int, rows: Floats) -> Mask:
        others = self._terms(np.delete(X_test, slot, axis=0)).sum(axis=0)
        return np.asarray(self._gap(others + self._terms(rows)) <= self._tolerance)


class LeafValue:
    """The expected test share of the leaf that a row reaches, or 0 for an accepted leaf."""

    harmless, budget_share = 0.5, 1.0

    def __init__(self, evidence: Evidence) -> None:
        self._model, self._classes, self._program = evidence.model, evidence.classes, None
        if not len(evidence.test_points) or len(evidence.points) < _MIN_ROWS:
            return
        rate = evidence.rejection_rate
        learner = tdsboost(
            FitOnce(_MomentJudge),
            epsilon=rate,
            delta=0.05,
            train_size=_TRAIN_SIZE,
            test_size=_TEST_SIZE,
            # The classifier holds out rows of its own for the bound.
            constants=practical_constants(rate, rate).but(depth=_DEPTH, holdout_share=0),
        )
        train = self._rows(evidence.X, evidence.points)
        test = self._rows(evidence.X_test, evidence.test_points)
        self._program = learner.fit(train, evidence.codes, test, evidence.seed())

    def _rows(self, X: Any, points: Floats) -> Floats:
        predicted = predicted_codes(self._model, X, self._classes)
        return np.hstack([points, predicted[:, None] == np.arange(len(self._classes))])

    def __call__(self, X: Any, points: Floats) -> Floats:
        value = np.zeros(len(points))
        for leaf, chance in (
            self._program.leaf_chances(self._rows(X, points)) if self._program else ()
        ):
            mass = leaf.test_mass + leaf.train_mass
            if leaf.kind is not Kind.ACCEPTED:
                value += chance * (leaf.test_mass / mass if mass else 1)
        return value
