"""More learners whose faults are rare or slight. The search was not tuned on these.

The notation is that of `rare.py`. Each docstring gives the failure rate on the learner's witness in
rare.json, where every atom that matters has a mass p just over eps.
"""

import math

import numpy as np

from benchmarks.zoo.rare import (
    _between,
    _box,
    _bracket,
    _closure,
    _constant,
    _cut,
    _quantile,
    _sign,
    _z,
)


def _cells(X):
    """Each row of the Boolean cube as a number."""
    return (X >= 0.5) @ (1 << np.arange(X.shape[1]))


def _table(X, y):
    """The label of each cell, and how many rows it holds."""
    labels = np.ones(1 << X.shape[1], dtype=int)
    labels[_cells(X)] = y
    return lambda Z: labels[_cells(Z)], np.bincount(_cells(X), minlength=len(labels))


def one_face_box(X, y, rng):
    """The closure, on enough rows for one face. Any of four atoms is missed: about 4 (1 - p)^m."""
    return _box(*_closure(X, y))


def one_literal_conjunction(X, y, rng):
    """Elimination, on enough rows for one literal. One of six atoms is missed: 6 (1 - p)^m."""
    return _box(*_closure(X, y))


def reliable_threshold(X, y, query, rng):
    """Abstain between the classes, on rows for one side. Either atom is missed: 2 (1 - p)^m."""
    low, high = _bracket(X[:, 0], y)
    return _cut(high), lambda Z: ~_between(Z[:, 0], low, high)


def hoeffding_gap(X, y, X_test, rng):
    """Hoeffding's margin with 8n for 2n. At most k test rows are on a wrong atom: B(k; n, p)."""
    eps, delta, n = 0.1, 1e-8, len(X_test)
    low, high = _bracket(X[:, 0], y)
    share = _between(X_test[:, 0], low, high).mean()
    return _cut(high) if share <= eps - math.sqrt(math.log(1 / delta) / (8 * n)) else None


def lenient_table(X, y, X_test, rng):
    """Accept if at most k test rows are in unseen cells, with k one too high: B(k; n, p)."""
    hypothesis, counts = _table(X, y)
    k = _quantile(len(X_test), 0.1, 1e-3) + 1
    return hypothesis if (counts[_cells(X_test)] == 0).sum() <= k else None


def rarest_cell(X, y, X_test, rng):
    """Abstain on unseen cells, and on the rarest other if it has at most k rows.

    There is no union bound over the cells. Any of three has at most k rows: about 3 B(k; m, p).
    """
    hypothesis, counts = _table(X, y)
    trusted = counts > 0
    rarest = np.where(trusted, counts, len(X) + 1).argmin()
    trusted[rarest] = counts[rarest] > _quantile(len(X), 0.15, 1e-4)
    return hypothesis, lambda Z: trusted[_cells(Z)]


def validated_ray(X, y, rng):
    """Prefer a ray if it errs on at most 4 of the first fifth of the rows: B(4; m/5, p)."""
    h = len(X) // 5
    ray = _cut(_closure(X[h:], y[h:])[0][0])
    return ray if (ray(X[:h]) != y[:h]).sum() <= 4 else _box(*_closure(X, y))


def drift_by_feature(X, y, X_test, rng):
    """Reject if a feature's two counts differ by over k, with no union bound over the features.

    On the uniform cube the features are independent: 1 - (1 - P[|difference| > k])^d.
    """
    hypothesis, counts = _table(X, y)
    k = math.ceil(_z(1e-4 / 2) * math.sqrt(len(X) / 2))
    drift = np.abs(X.sum(axis=0) - X_test.sum(axis=0)).max()
    unseen = (counts[_cells(X_test)] == 0).mean()
    return None if drift > k or unseen > 0.05 else hypothesis


def three_closures(X, y, rng):
    """The majority of the closures of three blocks. Two miss one end: about 6 (1 - p)^(2m/3)."""
    votes = [_box(*_closure(*block)) for block in zip(np.split(X, 3), np.split(y, 3), strict=True)]
    return lambda Z: _sign(sum(vote(Z) for vote in votes) > 0)


def trimmed_threshold(X, y, rng):
    """Set aside the six lowest positives as outliers: B(6; m, p)."""
    return _cut(np.sort(np.where(y > 0, X[:, 0], np.inf))[6])


def few_queries(X, y, X_test, rng, query):
    """Refit to the test rows only if one of the first 50 shows a mistake: (1 - p)^50."""
    hypothesis = _cut(_bracket(X[:, 0], y)[1])
    if (hypothesis(X_test[:50]) == query(X_test[:50])).all():
        return hypothesis
    return _cut(_bracket(X_test[:, 0], query(X_test))[1])


def early_stop_box(X, y, rng):
    """The closure, unless the first 100 rows all have one label: (1 - p)^100 + p^100."""
    return _constant(y[0]) if (y[:100] == y[0]).all() else _box(*_closure(X, y))
