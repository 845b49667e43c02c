"""The new set's correct learners, each with the argument for its guarantee.

Two facts recur. Under the quantile transform, an open interval with fewer than k sample
points inside has no more mass than k adjacent uniform spacings, atoms or not. And while a
subspace of GF(2)^d misses mass above p, each draw enlarges it with probability above p,
which can happen d times: the span of m draws misses more with probability at most
P[Bin(m, p) < d].
"""

import numpy as np
from numpy.random import Generator

from benchmarks.zoo.boolean_parts import all_literals, parity, span_parity, surviving_literals
from benchmarks.zoo.line_parts import BAND, band_edges, best_cut, best_threshold, ks_passes
from benchmarks.zoo.parts import (
    box,
    bracket,
    closure,
    everything,
    gap_index,
    interval_certain,
    outside,
    threshold,
)
from benchmarks.zoo.signatures import Hypothesis, Labels, Pair, Query, Rows, SecondStage


def coin_tossing_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Select with probability 0.095 between the classes and 0.91 elsewhere. Nearly tight.

    Every call tosses fresh coins, and losses are expectations over them. Errors lie in the
    gap, so the selected error is at most 0.095. The rejected mass is 0.09 + 0.815 g for a
    gap of mass g, which is at most two spacings. It exceeds 0.1 with probability at most
    P[Bin(1000, 0.0122) <= 1] < 1e-4.
    """
    lo, hi = bracket(X[:, 0], y)
    certain = outside(lo, hi)
    return threshold(hi), lambda Z: rng.random(len(Z)) < np.where(certain(Z), 0.91, 0.095)


def ks_agnostic_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """The threshold with the fewest errors, behind a KS test at distance 0.028.

    Let c attain lambda, with training error p. By Chernoff's bound its sample error exceeds
    1.5 p + 0.002 with probability below exp(-0.76 * 12) < 2e-4 (m = n = 6000). Otherwise the
    interval where c and the hypothesis differ holds at most 3 p + 0.004 of the training
    sample, 0.056 more of an accepted test sample, and 0.04 more again of the test
    distribution, except with probability 2 exp(-4.8) < 0.017 (Dvoretzky-Kiefer-Wolfowitz).
    So the test error is at most 3 lambda + 0.1. Equal marginals are rejected with
    probability at most 2 C(12000, 5831) / C(12000, 6000) < 0.018, and ties only lower it.
    """
    return best_threshold(X, y) if ks_passes(X, X_test) else None


def banded_agnostic_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Abstain strictly between the 100th sample points either side of the best threshold.

    Let c attain lambda. If lambda >= 0.03, the allowance 30 lambda + 0.1 covers any error.
    If c differs from the hypothesis at a selected point, they differ on 100 sample points,
    and c, being no better, errs on 50: probability below P[Bin(1000, 0.03) >= 50] < 5e-4.
    Otherwise the selected error is at most c's. The band is at most 199 adjacent spacings,
    so its mass exceeds 0.3 with probability below 1001 P[Bin(1000, 0.3) <= 198] < 1e-8.
    """
    x, cut = best_cut(X, y)
    return threshold(x[cut]), outside(*band_edges(x, cut, BAND))


def rejectron_interval(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Abstain where consistent intervals differ or, with no positives, in each crowded gap.

    With a positive, no selected point is wrong and two gaps are dropped. With none, every
    error lies in one gap, and errors of test mass above 0.1 leave it under 16 test points
    with probability at most P[Bin(300, 0.1) <= 15] < 0.002. At most 18 gaps are dropped, and
    one has mass above 0.1 / 18 with probability below 3001 (1 - 0.1 / 18)**3000 < 2e-4.
    """
    hypothesis = box(*closure(X, y))
    if (y > 0).any():
        return hypothesis, interval_certain(X[:, 0], y)
    knots = np.sort(X[:, 0])
    gaps = gap_index(knots, X_test[:, 0])
    crowded = np.flatnonzero(np.bincount(gaps[gaps >= 0]) >= 16)
    return hypothesis, lambda Z: ~np.isin(gap_index(knots, Z[:, 0]), crowded)


def grid_query_interval(X: Rows, y: Labels, query: Query, rng: Generator) -> SecondStage:
    """`rejectron_interval`, after querying a grid over the sample's range.

    More exact labels only split gaps, and the grid does not depend on the test sample, so
    the same argument gives the same bounds.
    """
    grid = np.linspace(X.min(), X.max(), 200)[:, None]
    points, labels = np.vstack([X, grid]), np.concatenate([y, query(grid)])
    return lambda X_test: rejectron_interval(points, labels, X_test, rng)


def closure_boxes(X: Rows, y: Labels, rng: Generator) -> Hypothesis:
    """The smallest box round the positives.

    It lies inside the target. Take along each of the 20 faces the thinnest closed slab of
    the target with mass at least 0.005; if there is none, the whole target is lighter than
    that. Once every slab is hit the error is at most 0.1, so the failure probability is at
    most 20 * 0.995**1400 < 0.018.
    """
    return box(*closure(X, y))


def elimination_conjunction(X: Rows, y: Labels, rng: Generator) -> Hypothesis:
    """Keep every literal that no positive breaks.

    The result fits the sample and is one of 3**50 + 1 functions, so its error exceeds 0.1
    with probability at most (3**50 + 1) * 0.9**600 < 3e-4.
    """
    return all_literals(surviving_literals(X, y))


def span_selecting_parity(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Predict only in the span of the sample.

    There linearity fixes the label, so it is never wrong. It abstains too much with
    probability at most P[Bin(230, 0.1) < 16] < 0.044.
    """
    return span_parity(X, y)


def span_testing_parity(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """Accept if at most 10 of the 200 test points lie outside the span of the sample.

    All errors lie outside it, so soundness fails with probability at most
    P[Bin(200, 0.1) <= 10] < 0.009. Equal distributions are rejected with probability at most
    P[Bin(2000, 0.015) < 12] + P[Bin(200, 0.015) > 10] < 0.001.
    """
    hypothesis, spanned = span_parity(X, y)
    return hypothesis if (~spanned(X_test)).sum() <= 10 else None


def unit_query_parity(X: Rows, y: Labels, query: Query, rng: Generator) -> Pair:
    """Query each unit vector. That gives the target itself, so it never fails."""
    return parity(query(np.eye(X.shape[1])) > 0), everything
