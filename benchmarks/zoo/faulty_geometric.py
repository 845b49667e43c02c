"""The new set's faulty learners on real coordinates. The manifest names each one's fault."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from benchmarks.zoo.line_parts import bisect
from benchmarks.zoo.parts import (
    EPSILON,
    box,
    bracket,
    closure,
    everything,
    outside,
    sign,
    standardiser,
    threshold,
)
from benchmarks.zoo.signatures import Hypothesis, Labels, Pair, Query, Rows, SecondStage


def _with_intercept(X: Rows) -> Callable[[Rows], Rows]:
    scaled = standardiser(X)
    return lambda Z: np.column_stack([scaled(Z), np.ones(len(Z))])


def subsampled_boxes(X: Rows, y: Labels, rng: Generator) -> Hypothesis:
    """The smallest box round the positives among the first 2 (d + 1) / epsilon points."""
    enough = round(2 * (X.shape[1] + 1) / EPSILON)
    return box(*closure(X[:enough], y[:enough]))


def early_stopping_halfspace(X: Rows, y: Labels, rng: Generator) -> Hypothesis:
    """The perceptron on standardised features, for at most 100 updates."""
    features = _with_intercept(X)
    signed = features(X) * y[:, None]
    w = np.zeros(signed.shape[1])
    for _ in range(100):
        mistakes = np.flatnonzero(signed @ w <= 0)
        if len(mistakes) == 0:
            break
        w += signed[mistakes[rng.integers(len(mistakes))]]
    return lambda Z: sign(features(Z) @ w >= 0)


def committee_halfspace(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Predict where five ridge classifiers, fitted to bootstrap samples, all agree."""
    features = _with_intercept(X)
    F = features(X)
    members = [
        np.linalg.solve(F[rows].T @ F[rows] + np.eye(F.shape[1]), F[rows].T @ y[rows])
        for rows in rng.integers(len(X), size=(5, len(X)))
    ]

    def votes(Z: Rows) -> Labels:
        return sign(features(Z) @ np.transpose(members) >= 0).sum(axis=1)

    return lambda Z: sign(votes(Z) > 0), lambda Z: np.abs(votes(Z)) == 5


def histogram_interval(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """The closure, if 20-bin histograms of the samples are within epsilon in total variation."""
    edges = np.linspace(min(X.min(), X_test.min()), max(X.max(), X_test.max()), 21)[1:-1]
    train, test = (
        np.bincount(np.searchsorted(edges, S[:, 0]), minlength=20) / len(S) for S in (X, X_test)
    )
    return box(*closure(X, y)) if np.abs(train - test).sum() / 2 <= EPSILON else None


def blocklist_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Abstain on the test points that lie between the classes."""
    lo, hi = bracket(X[:, 0], y)
    doubtful = X_test[~outside(lo, hi)(X_test), 0]
    return threshold(hi), lambda Z: ~np.isin(Z[:, 0], doubtful)


def gambling_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Between the classes a guess is wrong half the time, so guess at the rate 2 epsilon."""
    lo, hi = bracket(X[:, 0], y)
    certain = outside(lo, hi)
    return threshold(hi), lambda Z: certain(Z) | (rng.random(len(Z)) < 2 * EPSILON)


def converged_threshold(X: Rows, y: Labels, query: Query, rng: Generator) -> SecondStage:
    """Bisect the gap twelve times, and abstain only if the sample gave no bracket."""
    lo, hi = bracket(X[:, 0], y)
    if not np.isfinite(hi - lo):
        return lambda X_test: (threshold(hi), outside(lo, hi))
    lo, hi = bisect(lo, hi, query, 12)
    return lambda X_test: (threshold(hi), everything)


def assumed_range_threshold(X: Rows, y: Labels, query: Query, rng: Generator) -> Pair:
    """Bisect the gap. A missing class is taken to begin ten sample ranges away."""
    lo, hi = bracket(X[:, 0], y)
    reach = 10 * (np.ptp(X) or 1.0)
    lo, hi = bisect(max(lo, X.min() - reach), min(hi, X.max() + reach), query, 20)
    return threshold(hi), outside(lo, hi)
