"""Pieces that the learners of thresholds and intervals share."""

import numpy as np

from benchmarks.zoo.parts import ks_count, threshold
from benchmarks.zoo.signatures import Hypothesis, Labels, Query, Rows, Values

KS_LIMIT = 0.028
BAND = 100


def cut_errors(labels: Labels) -> Labels:
    """For each k, the errors of calling the first k labels negative and the rest positive."""
    return (labels < 0).sum() + np.concatenate([[0], np.cumsum(labels)])


def best_cut(X: Rows, y: Labels) -> tuple[Values, int]:
    """The sorted sample, then infinity, and the index of a threshold with the fewest errors."""
    order = np.argsort(X[:, 0])
    x = np.append(X[order, 0], np.inf)
    cuts = np.flatnonzero(np.append(True, x[1:] > x[:-1]))
    return x, int(cuts[cut_errors(y[order])[cuts].argmin()])


def best_threshold(X: Rows, y: Labels) -> Hypothesis:
    x, cut = best_cut(X, y)
    return threshold(x[cut])


def band_edges(x: Values, cut: int, points: int) -> tuple[float, float]:
    """The sample points so many places either side of a cut, or infinity if there are too few."""
    return x[cut - points] if cut >= points else -np.inf, x[min(cut + points, len(x)) - 1]


def ks_passes(X: Rows, X_test: Rows) -> bool:
    return ks_count(X[:, 0], X_test[:, 0]) <= KS_LIMIT * len(X)


def bisect(lo: float, hi: float, query: Query, steps: int) -> tuple[float, float]:
    """Narrow a finite bracket round a threshold."""
    for _ in range(steps):
        mid = (lo + hi) / 2
        lo, hi = (lo, mid) if query(np.array([[mid]]))[0] > 0 else (mid, hi)
    return lo, hi
