"""More learners for a stated marginal, kept aside while the search was tuned; see marginal.json.

They follow the usual published designs: moment matching with polynomial regression, disagreement
regions and spectral filters. m is the number of training rows, and n that of test rows.
"""

import itertools
import math

import numpy as np
from scipy.special import ndtr, ndtri

from benchmarks.zoo.marginal import (
    _codes,
    _directions,
    _fourier,
    _halfspace,
    _hermite_means_vanish,
    _least_squares,
    _polynomial,
    _sign,
    _threshold,
    _widest_normal,
    band_halfspace,
    fourier_parity,
)


def _looks_gaussian(z):
    """Whether every interval's share of the rows is within 0.036 of its Gaussian mass."""
    return np.ptp(ndtr(np.sort(z)) - np.arange(len(z)) / len(z)) + 1 / len(z) <= 0.036


def _gap(X, y):
    return X[y < 0].max(initial=-np.inf), X[y > 0].min(initial=np.inf)


def _outside_the_gap(X, y):
    low, high = _gap(X, y)
    return _threshold(high), lambda Z: (Z[:, 0] <= low) | (Z[:, 0] >= high)


# Correct learners


def quantile_threshold(X, y, X_test, rng):
    """Cut where the Gaussian has the sample's share of positive labels above it.

    m = n = 4000, factor 1, epsilon 0.09. Let f attain lambda. The share is within f's training
    error of f's positive mass, and 0.027 more but for 0.006 (Hoeffding). That bounds the Gaussian
    mass of the interval where h and f differ. On acceptance its share of the test rows is at most
    0.036 more, and its test mass 0.025 more again, but for 0.007. Kuiper's statistic passes 0.036
    with probability about 0.001. It is tight: flips in one class move h by all of lambda.
    """
    return _threshold(ndtri((y < 0).mean())) if _looks_gaussian(X_test[:, 0]) else None


def massart_parity(X, y, X_test, rng):
    """Take the parity that agrees most with the labels, under Massart noise of rate 0.2.

    m = 2000, factor 1, epsilon 0.02. The concept's correlation with the labels is at least 0.6,
    and any other parity's at most 0.2, so h is the concept but for 256 exp(-40) (Hoeffding). It is
    tight: with noise in the test labels alone, its error is exactly lambda.
    """
    return fourier_parity(X, y, X_test, rng)


def tolerant_band_halfspace(X, y, X_test, rng):
    """`band_halfspace` tolerates a total variation of 0.01: P[Bin(1000, 0.03) > 50] < 0.001."""
    return band_halfspace(X, y, X_test, rng)


def expected_gap_threshold(X, y, X_test, rng):
    """Abstain between the classes. With m = 200 the gap's expected mass is at most 2/201 < 0.01."""
    return _outside_the_gap(X, y)


# Faulty learners


def quartic_intersection(X, y, X_test, rng):
    """Match moments to degree 4, and fit a polynomial of degree 4."""
    if not _hermite_means_vanish(X_test, 4, 5.0):
        return None

    def monomials(Z):
        powers = np.vander(Z[:, 0], 5, True), np.vander(Z[:, 1], 5, True)
        return np.column_stack(
            [powers[0][:, i] * powers[1][:, j] for i in range(5) for j in range(5 - i)]
        )

    weights = _least_squares(monomials(X), y)
    return lambda Z: _sign(monomials(Z) @ weights >= 0)


def hermite8_threshold(X, y, X_test, rng):
    """Match moments to degree 8, and fit a polynomial of degree 7."""
    return _polynomial(X[:, 0], y, 7) if _hermite_means_vanish(X_test, 8, 8.0) else None


def band_without_offset(X, y, X_test, rng):
    """Reject if many test rows lie near the boundary, which it takes to pass through the origin."""
    w = _widest_normal(np.column_stack([X, np.ones(len(X))]), y)
    in_band = np.abs(X_test @ w[:-1]) <= 0.04 * np.linalg.norm(w[:-1])
    return None if in_band.mean() > 0.06 else _halfspace(w[:-1], -w[-1])


def spectral_filter_halfspace(X, y, X_test, rng):
    """Abstain far out along each direction in which the test rows have too large a variance."""
    values, vectors = np.linalg.eigh(X_test.T @ X_test / len(X_test))
    wide = vectors[:, values > 1.5]
    return _halfspace(y @ X), lambda Z: (np.abs(Z @ wide) <= 2.6).all(axis=1)


def covariance_halfspace(X, y, X_test, rng):
    """Chow parameters, after a test of the mean and of both ends of the spectrum."""
    n, dim = X_test.shape
    spread, slack = np.linalg.eigvalsh(X_test.T @ X_test / n), (math.sqrt(dim) + 3) / math.sqrt(n)
    if max(np.abs(np.sqrt(np.abs(spread)) - 1).max(), np.linalg.norm(X_test.mean(axis=0))) > slack:
        return None
    return _halfspace(y @ X)


def pairwise_dnf(X, y, X_test, rng):
    """Keep the terms of 4 literals that no negative row satisfies; test pairwise independence."""
    spectrum, corners = _fourier(X_test, np.ones(len(X_test))), np.arange(2 ** X.shape[1])
    low_degree = np.isin(np.bitwise_count(corners), (1, 2))
    if np.abs(spectrum[low_degree]).max() > 4.5 / math.sqrt(len(X_test)):
        return None
    negatives, positive = np.unique(_codes(X[y < 0])), np.zeros(len(corners), dtype=bool)
    for used in itertools.combinations(range(X.shape[1]), 4):
        mask, refuted = sum(1 << each for each in used), np.zeros(len(corners), dtype=bool)
        refuted[negatives & mask] = True
        positive |= ~refuted[corners & mask]
    return lambda Z: _sign(positive[_codes(Z)])


def intolerant_variance_threshold(X, y, X_test, rng):
    """Reject if many test rows lie between the classes, or if their variance is large."""
    hypothesis, selector = _outside_the_gap(X, y)
    return None if (~selector(X_test)).mean() > 0.06 or X_test.var() > 3 else hypothesis


def short_vote_threshold(X, y, X_test, rng):
    """Cut at the first run of 7 neighbours in which most labels are positive."""
    if not _looks_gaussian(X_test[:, 0]):
        return None
    order = np.argsort(X[:, 0])
    votes = np.convolve(y[order], np.ones(7), mode="same")
    return _threshold(X[order, 0][votes > 0].min(initial=np.inf))


def chow_offset_threshold(X, y, X_test, rng):
    """Read the threshold's distance from the origin off E[xy], which is twice the density there."""
    if not _looks_gaussian(X_test[:, 0]):
        return None
    density = np.clip((y @ X[:, 0]) / (np.abs(X).sum()), 1e-9, 1)
    return _threshold(-np.sign(y.sum()) * math.sqrt(-2 * math.log(density)))


def untested_margin_halfspace(X, y, X_test, rng):
    """Average the labelled directions, and trust the margin to make any test needless."""
    return _halfspace(y @ _directions(X))


def first_half_threshold(X, y, X_test, rng):
    """Abstain on the doubtful test rows, but look only at the first half of them."""
    hypothesis, selector = _outside_the_gap(X, y)
    seen = X_test[: len(X_test) // 2, 0]
    return hypothesis, lambda Z: selector(Z) | ~np.isin(Z[:, 0], seen)


def one_sided_gap_threshold(X, y, X_test, rng):
    """Abstain between the classes, with a sample size that counts one side of the gap."""
    return _outside_the_gap(X, y)
