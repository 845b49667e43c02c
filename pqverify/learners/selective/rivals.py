"""Rejectron as a score, with forests in place of its exact search for a rival."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from pqverify.engine.arrays import Floats, Integers
from pqverify.learners.rejecting import reject_disputed
from pqverify.learners.selective.evidence import Evidence
from pqverify.learners.selective.models import predicted_codes, probabilities

_TOLERANCE, _MAX_ROUNDS = 0.02, 8
_TREES, _LEAF_ROWS = 50, 5
# In all, the training rows weigh this many times as much as the test rows.
_TRAIN_WEIGHT = 3


def _hypothesis(rows: Floats) -> Integers:
    """Each row carries the model's prediction as its last column."""
    return rows[:, -1].astype(np.int64)


@dataclass(frozen=True)
class _Rival:
    forest: RandomForestClassifier

    def __call__(self, rows: Floats) -> Integers:
        return np.asarray(self.forest.predict(rows[:, :-1]))


class Dispute:
    """The largest vote that any rival casts against the model's prediction."""

    harmless, budget_share = 0.5, 1.0

    def __init__(self, evidence: Evidence) -> None:
        self._model, self._classes = evidence.model, evidence.classes
        self._rivals: list[_Rival] = []
        if not len(evidence.test_points):
            return
        agreed = predicted_codes(self._model, evidence.X, self._classes)
        weight = _TRAIN_WEIGHT * len(evidence.test_points) / len(agreed)

        def find_rival(rows: Floats) -> _Rival:
            other = (_hypothesis(rows) + 1) % len(self._classes)
            forest = RandomForestClassifier(
                _TREES, min_samples_leaf=_LEAF_ROWS, random_state=evidence.seed()
            )
            weights = np.repeat([weight, 1], [len(agreed), len(rows)])
            forest.fit(
                np.vstack([evidence.points, rows[:, :-1]]), np.append(agreed, other), weights
            )
            return _Rival(forest)

        predicted = predicted_codes(self._model, evidence.X_test, self._classes)
        rows = np.column_stack([evidence.test_points, predicted])
        unanimity = reject_disputed(
            _hypothesis, find_rival, rows, tolerance=_TOLERANCE, most_rounds=_MAX_ROUNDS
        )
        self._rivals = [each for each in unanimity.rivals if isinstance(each, _Rival)]

    def __call__(self, X: Any, points: Floats) -> Floats:
        predicted = np.arange(len(points)), predicted_codes(self._model, X, self._classes)
        dispute = np.zeros(len(points))
        for rival in self._rivals:
            votes = probabilities(rival.forest, points, np.arange(len(self._classes)))
            dispute = np.maximum(dispute, 1 - votes[predicted])
        return dispute
