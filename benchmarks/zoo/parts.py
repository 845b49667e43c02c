"""Geometric and statistical pieces that the learners share."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from benchmarks.zoo.signatures import Hypothesis, Labels, Mask, Pair, Rows, Selector, Values

EPSILON = 0.1


def sign(mask: Mask) -> Labels:
    return np.where(mask, 1, -1)


def everything(Z: Rows) -> Mask:
    return np.ones(len(Z), dtype=bool)


def standardiser(X: Rows) -> Callable[[Rows], Rows]:
    mean, scale = X.mean(axis=0), X.std(axis=0)
    scale = np.where(scale > 1e-12, scale, 1.0)
    return lambda Z: (Z - mean) / scale


def logistic(X: Rows, y: Labels) -> Callable[[Rows], Values]:
    """Fit a logistic regression and return its log-odds function."""
    if y.min() == y.max():
        return lambda Z: np.full(len(Z), 30.0 * y[0])
    scaled = standardiser(X)
    model = LogisticRegression(C=100.0, solver="liblinear", random_state=0)
    model.fit(scaled(X), y)
    return lambda Z: scaled(Z) @ model.coef_[0] + model.intercept_[0]


def ks_count(a: Values, b: Values) -> int:
    """Sample size times the two-sample KS statistic, for samples of one size."""
    a, b = np.sort(a), np.sort(b)
    both = np.concatenate([a, b])
    below_a = np.searchsorted(a, both, side="right")
    return np.abs(below_a - np.searchsorted(b, both, side="right")).max()


def bracket(x: Values, y: Labels) -> tuple[float, float]:
    """The largest negative and the smallest positive point."""
    return x[y < 0].max(initial=-np.inf), x[y > 0].min(initial=np.inf)


def threshold(hi: float) -> Hypothesis:
    return lambda Z: sign(Z[:, 0] >= hi)


def outside(lo: float, hi: float) -> Selector:
    return lambda Z: (Z[:, 0] <= lo) | (Z[:, 0] >= hi)


def closure(X: Rows, y: Labels) -> tuple[Values, Values]:
    """Corners of the smallest box round the positives (empty if there are none)."""
    P = X[y > 0]
    return P.min(axis=0, initial=np.inf), P.max(axis=0, initial=-np.inf)


def box(lo: Values, hi: Values) -> Hypothesis:
    return lambda Z: sign(((lo <= Z) & (hi >= Z)).all(axis=1))


def interval_certain(x: Values, y: Labels) -> Selector:
    """Where all consistent intervals agree. Needs one positive point."""
    a, b = x[y > 0].min(), x[y > 0].max()
    left, right = x[x < a].max(initial=-np.inf), x[x > b].min(initial=np.inf)

    def selector(Z: Rows) -> Mask:
        z = Z[:, 0]
        return (z <= left) | ((z >= a) & (z <= b)) | (z >= right)

    return selector


def gap_index(knots: Values, z: Values) -> NDArray[np.intp]:
    """Index of the open gap between sorted knots that holds z; -1 on a knot."""
    left = np.searchsorted(knots, z, side="left")
    return np.where(left == np.searchsorted(knots, z, side="right"), left, -1)


def interval_doubt(X: Rows, y: Labels, Z: Rows) -> int:
    """A bound on how many points of Z the closure can be getting wrong."""
    if (y > 0).any():
        return int((~interval_certain(X[:, 0], y)(Z)).sum())
    gaps = gap_index(np.sort(X[:, 0]), Z[:, 0])
    return int(np.bincount(gaps[gaps >= 0], minlength=1).max())


def fullest_rectangle(N: Rows, T: Rows) -> int:
    """Most points of T in one closed rectangle that holds no point of N.

    Point i of T lies on the left edge, point j gives the right edge, and the
    rectangle grows up and down from point i until it meets a point of N.
    """
    n = len(T)
    if n == 0 or len(N) == 0:
        return n
    N, T = N[np.argsort(N[:, 0])], T[np.argsort(T[:, 0])]
    order = np.argsort(T[:, 1])
    heights = T[order, 1]
    table = np.zeros((n + 1, n + 1), dtype=np.int16)
    table[order + 1, np.arange(n) + 1] = 1
    table = table.cumsum(axis=0, dtype=np.int16).cumsum(axis=1, dtype=np.int16)
    first = np.searchsorted(N[:, 0], T[:, 0], side="left")
    last = np.searchsorted(N[:, 0], T[:, 0], side="right")
    under = np.searchsorted(heights, N[:, 1], side="left").astype(np.int16)
    upto = np.searchsorted(heights, N[:, 1], side="right").astype(np.int16)
    start = np.searchsorted(T[:, 0], T[:, 0], side="left")[:, None]
    stop = np.searchsorted(T[:, 0], T[:, 0], side="right")[None, :]
    ahead = np.arange(len(N)) >= first[:, None]
    top = np.full((n, len(N) + 1), n, dtype=np.int16)
    bottom = np.zeros_like(top)
    height = np.ascontiguousarray(N[:, 1])
    top[:, 1:] -= (ahead & (height >= T[:, 1:2])) * (n - under)
    bottom[:, 1:] = (ahead & (height <= T[:, 1:2])) * upto
    top = np.minimum.accumulate(top, axis=1)[:, last]
    bottom = np.maximum.accumulate(bottom, axis=1)[:, last]
    count = table[stop, top] - table[start, top]
    count -= table[stop, bottom] - table[start, bottom]
    return int(np.where((stop > start) & (top > bottom), count, 0).max())


def _angle_key(Z: Rows) -> tuple[Mask, Values]:
    """Half-circle of each direction, and a rounded key rising with its angle."""
    upper = (Z[:, 1] > 0) | ((Z[:, 1] == 0) & (Z[:, 0] > 0))
    with np.errstate(all="ignore"):
        return upper, np.where(Z[:, 1] == 0, -np.inf, -Z[:, 0] / Z[:, 1])


def _exact_keys(Z: Rows) -> tuple[list[Fraction | float], NDArray[np.intp]]:
    """The unrounded keys of the distinct rows of Z, and each row's index in them."""
    rows, index = np.unique(Z[:, 0] + 1j * Z[:, 1], return_inverse=True)
    keys = [-Fraction(r.real) / Fraction(r.imag) if r.imag else -np.inf for r in rows]
    return keys, index


def cones(X: Rows, y: Labels) -> Pair:
    """Predict inside the cone of each (label, half-circle) group, in the plane.

    Rounding is monotone, so only tied keys need rational arithmetic.
    """
    upper, key = _angle_key(X)
    arcs = []
    for side in (True, False):
        for label in (-1, 1):
            group = (upper == side) & (y == label)
            if group.any():
                lo, hi = key[group].min(), key[group].max()
                first = min(_exact_keys(X[group & (key == lo)])[0])
                last = max(_exact_keys(X[group & (key == hi)])[0])
                arcs.append((side, label, lo, hi, first, last))

    def vote(Z: Rows) -> Labels:
        upper, key = _angle_key(Z)
        out = np.zeros(len(Z), dtype=int)
        for side, label, lo, hi, first, last in arcs:
            inside = (upper == side) & (key > lo) & (key < hi)
            tied = (upper == side) & ((key == lo) | (key == hi))
            if tied.any():
                keys, index = _exact_keys(Z[tied])
                inside[tied] = np.array([first <= k <= last for k in keys])[index]
            out[inside] = label
        return out

    return lambda Z: sign(vote(Z) > 0), lambda Z: vote(Z) != 0
