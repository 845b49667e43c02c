"""The default score: the test mistakes that abstaining saves, for each unit of training mass.

That is the chance of a mistake times the density ratio, and by the Neyman-Pearson lemma the
best use of a rejection budget is where it is largest. Both factors are estimates.
"""

from typing import Any

import numpy as np

from pqverify.engine.arrays import Floats
from pqverify.learners.selective.committee import Committee
from pqverify.learners.selective.density_ratio import DensityRatio
from pqverify.learners.selective.evidence import Evidence
from pqverify.learners.selective.label_shift import class_ratios, reweighted
from pqverify.learners.selective.models import predicted_codes, probabilities
from pqverify.learners.selective.neighbours import Neighbours, nearest_rows

_NEIGHBOURS = 20
# However sure the committee is, it has only seen the training distribution.
_MIN_DOUBT = 0.005
# With no sign of a shift, abstaining costs as much on test as on training, and saves less.
_UNSHIFTED_SHARE = 0.6
_PILED = 2.0


class Risk:
    """The logarithm of doubt x (1 + ratio) / 2, which is the doubt where nothing has shifted.

    Adding 1 keeps noise in the ratio from hiding a likely mistake.
    """

    harmless = float(np.log(4 * _MIN_DOUBT))

    def __init__(self, evidence: Evidence) -> None:
        self._model, self._classes = evidence.model, evidence.classes
        self._nearest = nearest_rows(evidence.points, min(_NEIGHBOURS, len(evidence.points) - 1))
        own = Neighbours(*self._nearest.kneighbors())
        self._committee = Committee(evidence, own)
        self._ratio = DensityRatio(evidence, own.distances) if len(evidence.test_points) else None
        self._class_ratios = np.ones(len(self._classes))
        self.budget_share = _UNSHIFTED_SHARE
        if self._ratio:
            chances, _, excess = self._estimates(evidence.X_test, evidence.test_points)
            counts = np.bincount(evidence.codes, minlength=len(self._classes)) + 1
            # Piled or remote rows say little about the classes of the rest.
            self._class_ratios = class_ratios(chances, np.exp(-excess), counts / counts.sum())
            if self._ratio.shifted or (excess > _PILED).mean() > evidence.rejection_rate / 4:
                self.budget_share = 1.0

    def __call__(self, X: Any, points: Floats) -> Floats:
        chances, broad, excess = self._estimates(X, points)
        predicted = np.arange(len(points)), predicted_codes(self._model, X, self._classes)
        doubt = 1 + _MIN_DOUBT - reweighted(chances, self._class_ratios)[predicted]
        score: Floats = np.log(doubt * (1 + broad) / 2) + excess
        return score

    def _estimates(self, X: Any, points: Floats) -> tuple[Floats, Floats, Floats]:
        neighbours = Neighbours(*self._nearest.kneighbors(points))
        opinion = probabilities(self._model, X, self._classes)
        chances = self._committee(opinion, points, neighbours)
        if self._ratio is None:
            return chances, np.ones(len(points)), np.zeros(len(points))
        return chances, *self._ratio(points, neighbours.distances)
