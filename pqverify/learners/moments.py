"""A moment-matching TDS learner for thresholds: sound only if training is uniform on [-1, 1].

Clip x to [-1, 1] and write it as cos(a). The learner cuts at the least positive row, and accepts
if the two samples' means of cos(j a), the Chebyshev polynomials, agree for j < k = 7/epsilon.

Soundness. Uniform training rows leave no empty arc of length 1/k beside the true cut, so all
mistakes lie in such an arc. The Fejer kernel at that cut, with its mirror image, is a polynomial
of degree under k in x. It is never negative, is at least 11/12 on the arc, has training mean at
most pi/k, and has coefficients that total at most 2 in size. So the test error is at most
(12/11) (pi/k + 2 t + s), where t = epsilon/7 is the tolerance and s = epsilon/7 covers sampling.
That is under 0.96 epsilon.

Under another training distribution the arc can be heavy, and moments see nothing of a shift
within it. TDSboost conditions the training distribution, so this learner must not be boosted.
"""

import math

import numpy as np

from pqverify.boosting.oracles import FitOnce, Judge
from pqverify.engine.arrays import Classifier, Floats, Integers, Rng
from pqverify.engine.errors import require_probability
from pqverify.learners.boxes import threshold_doubts
from pqverify.learners.doubts import Sizes, finite_rows


def _degree(epsilon: float) -> int:
    require_probability("epsilon", epsilon)
    return math.ceil(7 / epsilon) - 1


def _moments(X: Floats, degree: int) -> Floats:
    values, counts = np.unique(np.clip(X[:, 0], -1, 1), return_counts=True)
    return np.asarray(counts @ np.polynomial.chebyshev.chebvander(values, degree) / len(X))


@FitOnce
def moment_tds(X: Floats, y: Integers, rng: Rng, *, epsilon: float = 0.05) -> Judge:
    """A TDS learner for thresholds under uniform training on [-1, 1], at `moment_sizes`."""
    hypothesis, degree = threshold_doubts(X, y).hypothesis, _degree(epsilon)
    expected = _moments(finite_rows("X", X), degree)

    def judge(X_test: Floats) -> Classifier | None:
        gaps = np.abs(_moments(finite_rows("X_test", X_test, dim=1), degree) - expected)
        return hypothesis if gaps.max() <= epsilon / 7 else None

    return judge


def moment_sizes(epsilon: float, delta: float) -> Sizes:
    """Sizes at which `moment_tds` keeps its promise, if training is uniform on [-1, 1].

    By Hoeffding's inequality, each of the 2 (k - 1) ways to reject with no shift, and a sampling
    error of epsilon/7, has probability at most exp(-n (epsilon/7)^2 / 4). An empty arc, whose
    mass is at least sin(1/(2k))^2, is no more likely than exp(-n times that).
    """
    require_probability("delta", delta)
    k = _degree(epsilon) + 1
    rate = min((epsilon / 7) ** 2 / 4, math.sin(1 / (2 * k)) ** 2)
    size = math.ceil(math.log(2 * k / delta) / rate)
    return Sizes(size, size)
