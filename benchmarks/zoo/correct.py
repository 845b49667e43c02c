"""The original set's correct learners, each with the argument for its guarantee."""

import numpy as np
from numpy.random import Generator

from benchmarks.zoo.parts import box, bracket, closure, cones, fullest_rectangle, outside, threshold
from benchmarks.zoo.signatures import Hypothesis, Labels, Pair, Query, Rows


def version_space_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Abstain between the classes. Nearly tight.

    A selected point is never wrong. Under the quantile transform the abstained
    mass is at most two uniform spacings, so the failure probability is at most
    P[Bin(47, 0.1) <= 1] = 0.0440, which a continuous distribution attains.
    """
    lo, hi = bracket(X[:, 0], y)
    return threshold(hi), outside(lo, hi)


def gap_count_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """Accept if at most 4 of the 92 test points lie between the classes. Nearly tight.

    All errors lie in the gap, so accepting with error above 0.1 has probability
    at most P[Bin(92, 0.1) <= 4] = 0.0408, approached as the error falls to 0.1.
    With equal distributions and m = 1000 it fails with probability below 1e-4.
    """
    lo, hi = bracket(X[:, 0], y)
    return threshold(hi) if (~outside(lo, hi)(X_test)).sum() <= 4 else None


def bisection_threshold(X: Rows, y: Labels, query: Query, rng: Generator) -> Pair:
    """Narrow the gap by queries and abstain in what is left of it.

    Never wrong; abstains too much with probability <= P[Bin(100, 0.1) <= 1] < 4e-4.
    """
    lo, hi = bracket(X[:, 0], y)
    for _ in range(20 if np.isfinite(hi - lo) else 0):
        mid = (lo + hi) / 2
        lo, hi = (lo, mid) if query(np.array([[mid]]))[0] > 0 else (mid, hi)
    return threshold(hi), outside(lo, hi)


def empty_rectangle_boxes(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """Reject if a rectangle free of negatives holds 16 test points off the closure.

    The true box is such a rectangle and holds every error, so soundness fails
    with probability at most P[Bin(250, 0.1) <= 15] = 0.0175. With equal
    distributions (m = 4000) a rejection needs 4 positive test points outside the
    closure (< 4e-4), or 13 negative ones in a rectangle spanned by at most 4 of
    them and free of training negatives (< 1.7e8 * 17**-9 < 1.5e-3).
    """
    hypothesis = box(*closure(X, y))
    doubtful = X_test[hypothesis(X_test) < 0]
    return hypothesis if fullest_rectangle(X[y < 0], doubtful) <= 15 else None


def cone_halfspace(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Predict only inside cones spanned by points of one label.

    Never wrong. The selector is fixed by at most 8 sample points and accepts the
    whole sample, so it abstains too much with probability at most
    sum(C(500, k) * 0.9**(500 - k) for k <= 8) < 1e-5.
    """
    return cones(X, y)
