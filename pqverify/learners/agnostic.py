"""Agnostic TDS learners, with test error at most 2 lambda + epsilon when they accept.

Each gives a concept h of least training error, and rejects if some concept contradicts h on a
share of the test rows that exceeds its share of the training rows by more than epsilon/2.

Soundness. Let f attain lambda. On the training rows h errs no more than f, so they differ on at
most twice f's error. On acceptance they differ on at most epsilon/2 more of the test rows. Two
Hoeffding bounds, each of width epsilon/6, turn shares into masses, and h's test error is at most
f's plus the mass on which they differ: in all, at most 2 lambda + epsilon.

Completeness. With no shift, the two shares are close for every pair of concepts at once.
"""

import math
from collections.abc import Sequence

import numpy as np

from pqverify.boosting.oracles import FitOnce
from pqverify.engine.arrays import Classifier, Floats, Integers, Rng, signs
from pqverify.engine.errors import require_count, require_probability
from pqverify.learners.doubts import Doubts, RegionJudge, Sizes, chosen_tolerance, labelled
from pqverify.learners.finite import Disputes, training_mistakes
from pqverify.learners.open_boxes import OpenBoxes
from pqverify.scenarios.classes import THRESHOLDS


def _judge(doubts: Doubts, X: Floats, tolerance: float) -> RegionJudge:
    return RegionJudge(doubts, doubts.regions.counts(X) / len(X) + tolerance)


@FitOnce
def agnostic_threshold_tds(
    X: Floats, y: Integers, rng: Rng, *, epsilon: float = 0.05, tolerance: float | None = None
) -> RegionJudge:
    """An agnostic TDS learner for thresholds, at the sizes of `agnostic_threshold_sizes`.

    The rivals that matter move the cut up to, but not past, some training row.
    """
    X, positive = labelled(X, y, dim=1)
    values, groups = np.unique(X[:, 0], return_inverse=True)
    extra_mistakes = np.append(0, np.bincount(groups, signs(positive)).cumsum())
    cut = np.append(values, np.inf)[extra_mistakes.argmin()]
    below, above = (
        np.append(-np.inf, values[values < cut]),
        np.append(values[values >= cut], np.inf),
    )
    lows = np.append(below, np.full(len(above), np.nextafter(cut, -np.inf)))
    highs = np.append(np.full(len(below), cut), above)
    doubts = Doubts(THRESHOLDS(t=float(cut)), OpenBoxes(lows[:, None], highs[:, None]), 1)
    return _judge(doubts, X, chosen_tolerance(epsilon, tolerance))


@FitOnce
def agnostic_finite_tds(
    X: Floats,
    y: Integers,
    rng: Rng,
    *,
    concepts: Sequence[Classifier],
    epsilon: float = 0.05,
    tolerance: float | None = None,
) -> RegionJudge:
    """An agnostic TDS learner for the class `concepts`, at the sizes of `agnostic_finite_sizes`."""
    X, positive = labelled(X, y)
    best = concepts[int(training_mistakes(concepts, X, positive).argmin())]
    doubts = Doubts(best, Disputes(best, concepts), X.shape[1])
    return _judge(doubts, X, chosen_tolerance(epsilon, tolerance))


def _sizes(epsilon: float, delta: float, events: int, spread: float) -> Sizes:
    """For `events` ways to reject with no shift, each exp(-n epsilon^2 / `spread`) likely."""
    require_probability("epsilon", epsilon)
    require_probability("delta", delta)
    size = math.ceil(
        max(18 * math.log(3 / delta), spread * math.log(3 * events / delta)) / epsilon**2
    )
    return Sizes(size, size)


def agnostic_threshold_sizes(epsilon: float, delta: float) -> Sizes:
    """Sizes at which `agnostic_threshold_tds` keeps its promise.

    To reject, one of two empirical distribution functions must somewhere lead the other by
    x = epsilon/4, which by the reflection principle has probability at most exp(-n x^2/(1 + x)).
    """
    return _sizes(epsilon, delta, events=2, spread=20)


def agnostic_finite_sizes(epsilon: float, delta: float, *, count: int) -> Sizes:
    """Sizes at which `agnostic_finite_tds` keeps its promise: Hoeffding for each pair."""
    require_count("count", count)
    return _sizes(epsilon, delta, events=count**2, spread=4)
