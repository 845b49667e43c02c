"""A linear program that loads target points while keeping the training set's statistics."""

import numpy as np

from pqverify.engine.arrays import Floats, Integers

_GRAIN = 2**16
_MOST_FEATURES = 96
_QUANTILES = np.linspace(0.1, 0.9, 9)


def moment_features(X: Floats) -> Floats:
    """The monomials of degree 1 and 2, as many as fit, of the standardised rows."""
    spread = X.std(axis=0)
    Z = (X - X.mean(axis=0)) / np.where(spread > 0, spread, 1)
    first, second = (each[:_MOST_FEATURES] for each in np.triu_indices(X.shape[1], 1))
    return np.hstack([Z, Z**2, Z[:, first] * Z[:, second]])[:, :_MOST_FEATURES]


def marginal_features(X: Floats) -> Floats:
    """Whether each coordinate is below each of its deciles."""
    below = X[:, None, :] <= np.quantile(X, _QUANTILES, axis=0)
    return below.reshape(len(X), -1)[:, :: 1 + below[0].size // _MOST_FEATURES].astype(float)


def balancing_weights(features: Floats, goal: Floats, targets: int, share: float) -> Integers:
    """Weights that give the first `targets` rows `share`, with means as near `goal` as can be."""
    from scipy.optimize import linprog

    rows, count = features.shape
    is_target = np.arange(rows) < targets
    equations = np.block(
        [
            [features.T, np.eye(count), -np.eye(count)],
            [np.array([is_target, ~is_target]), np.zeros((2, 2 * count))],
        ]
    )
    # The cap spreads the rest out, where a vertex would be a few conspicuous atoms.
    cap = min(1, 4 / max(1, rows - targets))
    solution = linprog(
        np.append(np.zeros(rows), np.ones(2 * count)),
        A_eq=equations,
        b_eq=np.append(goal, [share, 1 - share]),
        bounds=[(0, 1)] * targets + [(0, cap)] * (rows - targets) + [(0, None)] * (2 * count),
    )
    masses = solution.x[:rows] if solution.success else np.zeros(rows)
    return np.asarray(np.round(masses * _GRAIN), dtype=np.int64)
