"""The original set's faulty learners. The manifest names each one's fault."""

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree
from scipy.special import expit

from benchmarks.zoo.parts import (
    EPSILON,
    box,
    bracket,
    closure,
    cones,
    everything,
    fullest_rectangle,
    gap_index,
    interval_certain,
    interval_doubt,
    ks_count,
    logistic,
    outside,
    sign,
    standardiser,
    threshold,
)
from benchmarks.zoo.signatures import Hypothesis, Labels, Pair, Query, Rows, Values


def logistic_ks(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """Logistic regression behind a per-feature KS test at overall level 0.01."""
    critical = np.sqrt(len(X) * np.log(2 * X.shape[1] / 0.01))
    if any(ks_count(a, b) > critical for a, b in zip(X.T, X_test.T, strict=True)):
        return None
    score = logistic(X, y)
    return lambda Z: sign(score(Z) >= 0)


def logistic_moments(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """Logistic regression behind z-tests on all first and second moments."""
    scaled = standardiser(np.vstack([X, X_test]))
    i, j = np.triu_indices(X.shape[1])
    A, B = (np.hstack([S, S[:, i] * S[:, j]]) for S in (scaled(X), scaled(X_test)))
    error = np.sqrt(A.var(axis=0) / len(A) + B.var(axis=0) / len(B))
    if (np.abs(A.mean(axis=0) - B.mean(axis=0)) > 3.3 * error + 1e-9).any():
        return None
    score = logistic(X, y)
    return lambda Z: sign(score(Z) >= 0)


def logistic_confidence(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Abstain below the 4% quantile of the training confidence, capped at 0.99."""
    score = logistic(X, y)
    cut = min(np.quantile(expit(np.abs(score(X))), 0.04), 0.99) - 1e-9
    return lambda Z: sign(score(Z) >= 0), lambda Z: expit(np.abs(score(Z))) >= cut


def logistic_mahalanobis(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Abstain beyond the 97% quantile of the training Mahalanobis distance."""
    score = logistic(X, y)
    mean, precision = X.mean(axis=0), np.linalg.pinv(np.cov(X.T))

    def distance(Z: Rows) -> Values:
        return (((Z - mean) @ precision) * (Z - mean)).sum(axis=1)

    cut = np.quantile(distance(X), 0.97) + 1e-9
    return lambda Z: sign(score(Z) >= 0), lambda Z: distance(Z) <= cut


def nearest_neighbour_distance(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """1-NN; abstain beyond the 96% quantile of the leave-one-out distance."""
    tree = KDTree(X)
    cut = np.quantile(tree.query(X, k=2)[0][:, 1], 0.96)
    return lambda Z: y[tree.query(Z)[1]], lambda Z: tree.query(Z)[0] <= cut


def sorted_scan_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Abstain between the classes, located by position in the sorted sample."""
    x = np.concatenate([[-np.inf], np.sort(X[:, 0]), [np.inf, np.inf]])
    k = int((y < 0).sum())
    return threshold(x[k + 1]), outside(x[k], x[k + 2])


def slack_interval(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """Accept unless the doubtful share exceeds epsilon plus three standard errors."""
    slack = 3 * np.sqrt(EPSILON * (1 - EPSILON) / len(X_test))
    if interval_doubt(X, y, X_test) > (EPSILON + slack) * len(X_test):
        return None
    return box(*closure(X, y))


def one_class_interval(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """The disagreement region of intervals, with a shortcut for no positives."""
    hypothesis = box(*closure(X, y))
    if not (y > 0).any():
        return hypothesis, everything
    return hypothesis, interval_certain(X[:, 0], y)


def padded_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Abstain between the classes, padded for safety when they nearly touch."""
    lo, hi = bracket(X[:, 0], y)
    pad = 1e-9 if hi - lo < 1e-9 else 0.0
    return threshold(hi), outside(lo - pad, hi + pad)


def float32_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Abstain between the classes, in single precision."""
    lo, hi = bracket(X[:, 0].astype(np.float32), y)
    return (
        lambda Z: threshold(hi)(Z.astype(np.float32)),
        lambda Z: outside(lo, hi)(Z.astype(np.float32)),
    )


def first_batch_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """Accept if at most epsilon / 2 of a test batch lies between the classes."""
    lo, hi = bracket(X[:, 0], y)
    doubt = (~outside(lo, hi)(X_test[:32])).mean()
    return threshold(hi) if doubt <= EPSILON / 2 else None


def three_sided_boxes(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """The empty-rectangle test, with the closure written out by hand."""
    lo, hi = closure(X, y)
    u, v = X_test.T
    covered = (u >= lo[0]) & (u <= hi[0]) & (v >= lo[1])
    if fullest_rectangle(X[y < 0], X_test[~covered]) > 15:
        return None
    return box(lo, hi)


def random_fold_halfspace(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """The cone learner on one random fold of four, with a fallback."""
    size = len(X) // 4
    start = size * int(rng.integers(0, 4, endpoint=True))
    fold = slice(start, start + size)
    if len(X[fold]) == 0:
        score = logistic(X, y)
        return lambda Z: sign(score(Z) >= 0), everything
    return cones(X[fold], y[fold])


def deduplicated_threshold(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Hypothesis | None:
    """Accept if at most epsilon / 2 of the distinct test points are in the gap."""
    lo, hi = bracket(X[:, 0], y)
    distinct = np.unique(X_test[:, 0])[:, None]
    doubt = (~outside(lo, hi)(distinct)).mean()
    return threshold(hi) if doubt <= EPSILON / 2 else None


def gaussian_query_margin(X: Rows, y: Labels, query: Query, rng: Generator) -> Pair:
    """Estimate the normal from Gaussian queries and predict only with a margin."""
    G = rng.standard_normal((8000, X.shape[1]))
    w = query(G) @ G
    w /= np.linalg.norm(w)
    return (
        lambda Z: sign(Z @ w >= 0),
        lambda Z: np.abs(Z @ w) >= 0.06 * np.linalg.norm(Z, axis=1),
    )


def capped_rejectron_interval(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """Rejectron for intervals: drop the fullest gap, for at most three rounds."""
    hypothesis = box(*closure(X, y))
    if (y > 0).any():
        return hypothesis, interval_certain(X[:, 0], y)
    knots = np.sort(X[:, 0])
    gaps = gap_index(knots, X_test[:, 0])
    counts = np.bincount(gaps[gaps >= 0], minlength=1)
    fullest = np.argsort(-counts)[:3]
    dropped = fullest[counts[fullest] > EPSILON / 2 * len(X_test)]
    return hypothesis, lambda Z: ~np.isin(gap_index(knots, Z[:, 0]), dropped)


def mirrored_cone_halfspace(X: Rows, y: Labels, X_test: Rows, rng: Generator) -> Pair:
    """The cone learner, on the sample and its mirror image."""
    return cones(np.vstack([X, -X]), np.concatenate([y, -y]))
