"""TDS learners that compare statistics of the training rows with those of the test rows.

Agnostic learners
-----------------
Their test error is at most 2 lambda + epsilon when they accept.

Each gives a concept h of least training error, and rejects if some concept contradicts h on a
share of the test rows that exceeds its share of the training rows by more than epsilon/2.

Soundness. Let f attain lambda. On the training rows h errs no more than f, so they differ on at
most twice f's error. On acceptance they differ on at most epsilon/2 more of the test rows. Two
Hoeffding bounds, each of width epsilon/6, turn shares into masses, and h's test error is at most
f's plus the mass on which they differ: in all, at most 2 lambda + epsilon.

Completeness. With no shift, the two shares are close for every pair of concepts at once.

Moment matching
---------------
This learner for thresholds is sound only if training is uniform on [-1, 1].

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
from collections.abc import Sequence

import numpy as np

from pqverify.boosting.oracles import FitOnce, Tester
from pqverify.engine.arrays import Classifier, Floats, Integers, Mask, Rng, as_rows, signs
from pqverify.engine.errors import require_count, require_probability
from pqverify.learners.boxes import OpenBoxes, threshold_tds
from pqverify.learners.finite import Disagreements, training_mistakes
from pqverify.learners.regions import RegionFit, Sizes, region_learner
from pqverify.scenarios.classes import THRESHOLDS


@region_learner(dim=1, agnostic=True)
def agnostic_threshold_tds(X: Floats, positive: Mask) -> RegionFit:
    """An agnostic TDS learner for thresholds, at the sizes of `agnostic_threshold_sizes`.

    It is enough to test the thresholds that move the cut up to, but not past, some training row.
    """
    values, groups = np.unique(X[:, 0], return_inverse=True)
    extra_mistakes = np.append(0, np.bincount(groups, signs(positive)).cumsum())
    cut = np.append(values, np.inf)[extra_mistakes.argmin()]
    below = np.append(-np.inf, values[values < cut])
    above = np.append(values[values >= cut], np.inf)
    lows = np.append(below, np.full(len(above), np.nextafter(cut, -np.inf)))
    highs = np.append(np.full(len(below), cut), above)
    return THRESHOLDS(t=float(cut)), OpenBoxes(lows[:, None], highs[:, None])


@region_learner(agnostic=True)
def agnostic_finite_tds(X: Floats, positive: Mask, *, concepts: Sequence[Classifier]) -> RegionFit:
    """An agnostic TDS learner for the class `concepts`, at the sizes of `agnostic_finite_sizes`."""
    best = concepts[int(training_mistakes(concepts, X, positive).argmin())]
    return best, Disagreements(best, concepts)


def _sizes(epsilon: float, delta: float, events: int, spread: float) -> Sizes:
    """A rejection with no shift is a union of `events`, each of mass exp(-n epsilon^2 / spread)."""
    require_probability("epsilon", epsilon)
    require_probability("delta", delta)
    sound, complete = 18 * math.log(3 / delta), spread * math.log(3 * events / delta)
    size = math.ceil(max(sound, complete) / epsilon**2)
    return Sizes(size, size)


def agnostic_threshold_sizes(epsilon: float, delta: float) -> Sizes:
    """Sizes at which `agnostic_threshold_tds` keeps its promise.

    To reject, one of two empirical distribution functions must somewhere lead the other by
    x = epsilon/4, which by the reflection principle has probability at most exp(-n x^2/(1 + x)).

    Parameters
    ----------
    epsilon, delta
        Those of the learner's promise.

    Returns
    -------
    Sizes
        The training and test rows that suffice for `epsilon` and `delta`.

    Raises
    ------
    InputError
        If an argument is out of range.
    """
    return _sizes(epsilon, delta, events=2, spread=20)


def agnostic_finite_sizes(epsilon: float, delta: float, *, count: int) -> Sizes:
    """Sizes at which `agnostic_finite_tds` keeps its promise: Hoeffding for each pair.

    Parameters
    ----------
    epsilon, delta
        Those of the learner's promise.
    count
        The number of concepts in the class.

    Returns
    -------
    Sizes
        The training and test rows that suffice for `epsilon` and `delta`.

    Raises
    ------
    InputError
        If an argument is out of range.
    """
    require_count("count", count)
    return _sizes(epsilon, delta, events=count**2, spread=4)


def _degree(epsilon: float) -> int:
    require_probability("epsilon", epsilon)
    return math.ceil(7 / epsilon) - 1


def _moments(name: str, X: Floats, degree: int) -> Floats:
    x = np.clip(as_rows(name, X, dim=1, finite=True), -1, 1)
    values, counts = np.unique(x, return_counts=True)
    return np.asarray(counts @ np.polynomial.chebyshev.chebvander(values, degree) / len(x))


@FitOnce
def moment_tds(X: Floats, y: Integers, rng: Rng, *, epsilon: float = 0.05) -> Tester:
    """A TDS learner for thresholds under uniform training on [-1, 1], at `moment_sizes`.

    It is called like `threshold_tds`, and gives and raises the same, but has no `tolerance`.
    """
    hypothesis, degree = threshold_tds.prepare(X, y, rng).hypothesis, _degree(epsilon)
    expected = _moments("X", X, degree)

    def tester(X_test: Floats) -> Classifier | None:
        gaps = np.abs(_moments("X_test", X_test, degree) - expected)
        return hypothesis if gaps.max() <= epsilon / 7 else None

    return tester


def moment_sizes(epsilon: float, delta: float) -> Sizes:
    """Sizes at which `moment_tds` keeps its promise, if training is uniform on [-1, 1].

    By Hoeffding's inequality, each of the 2 (k - 1) ways to reject with no shift, and a sampling
    error of epsilon/7, has probability at most exp(-n (epsilon/7)^2 / 4). An empty arc, whose
    mass is at least sin(1/(2k))^2, is no more likely than exp(-n times that).

    Parameters
    ----------
    epsilon, delta
        Those of the learner's promise.

    Returns
    -------
    Sizes
        The training and test rows that suffice for `epsilon` and `delta`.

    Raises
    ------
    InputError
        If an argument is out of range.
    """
    require_probability("delta", delta)
    k = _degree(epsilon) + 1
    rate = min((epsilon / 7) ** 2 / 4, math.sin(1 / (2 * k)) ** 2)
    size = math.ceil(math.log(2 * k / delta) / rate)
    return Sizes(size, size)
