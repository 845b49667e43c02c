"""The new set's faulty learners for noisy labels. The manifest names each one's fault."""

import numpy as np
from numpy.random import Generator

from benchmarks.zoo.line_parts import (
    BAND,
    KS_LIMIT,
    band_edges,
    best_cut,
    best_threshold,
    cut_errors,
    ks_passes,
)
from benchmarks.zoo.parts import EPSILON, bracket, outside, threshold
from benchmarks.zoo.signatures import Hypothesis, Labels, Pair, Rows


def first_positive_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """Cut at the smallest positive point, behind a KS test."""
    return threshold(bracket(X[:, 0], y)[1]) if ks_passes(X, X_test) else None


def fit_gated_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """The best threshold, if it fits the sample and a KS test passes."""
    hypothesis = best_threshold(X, y)
    fits = (hypothesis(X) != y).mean() <= EPSILON
    return hypothesis if fits and ks_passes(X, X_test) else None


def sorted_pairs_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """Scan the sorted (point, label) pairs for the best cut, behind a KS test."""
    if not ks_passes(X, X_test):
        return None
    order = np.lexsort((y, X[:, 0]))
    return threshold(np.append(X[order, 0], np.inf)[cut_errors(y[order]).argmin()])


def class_means_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """Cut halfway between the class means, behind a KS test."""
    if not ks_passes(X, X_test):
        return None
    if y.min() == y.max():
        return best_threshold(X, y)
    return threshold((X[y > 0].mean() + X[y < 0].mean()) / 2)


def signed_ks_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """The best threshold, behind a KS test written out by hand."""
    train, test = np.sort(X[:, 0]), np.sort(X_test[:, 0])
    excess = np.searchsorted(test, test, side="right") - np.searchsorted(train, test, side="right")
    return best_threshold(X, y) if excess.max() <= KS_LIMIT * len(X) else None


def overlap_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Abstain in the band round the best threshold, and wherever the classes overlap."""
    x, cut = best_cut(X, y)
    lo, hi = band_edges(x, cut, BAND)
    last_negative, first_positive = bracket(X[:, 0], y)
    return threshold(x[cut]), outside(min(lo, first_positive), max(hi, last_negative))


def thin_band_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Abstain between the third sample points either side of the best threshold."""
    x, cut = best_cut(X, y)
    return threshold(x[cut]), outside(*band_edges(x, cut, 3))


def closed_band_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Abstain from the 100th sample point below the best threshold to the 100th above."""
    x, cut = best_cut(X, y)
    lo, hi = band_edges(x, cut, BAND)
    return threshold(x[cut]), lambda Z: (Z[:, 0] < lo) | (Z[:, 0] > hi)
