"""Radial isotropic position: arXiv:2605.07005, Definition 24 and Lemma 25."""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pqverify.engine.arrays import Floats
from pqverify.engine.exactness import made_exact


def isotropy_error(X: Floats) -> float:
    """The spectral distance from the identity of n x mean(uu^T), over the unit rows u."""
    units = X / np.linalg.norm(X, axis=1, keepdims=True)
    return float(np.abs(np.linalg.eigvalsh(units.T @ units * (X.shape[1] / len(X))) - 1).max())


def exact_moments(X: ArrayLike) -> Any:
    """n x mean(uu^T) over the unit rows u, in fractions: no square root is needed."""
    rows = made_exact(np.asarray(X)).astype(object)
    scaled = rows * Fraction(rows.shape[1], len(rows)) / (rows * rows).sum(axis=1)[:, None]
    return scaled.T @ rows


def is_positive_semidefinite(matrix: Any) -> bool:
    """For a symmetric matrix of fractions, by elimination."""
    while len(matrix):
        pivot, column = matrix[0, 0], matrix[1:, 0]
        if pivot < 0 or (pivot == 0 and column.any()):
            return False
        matrix = matrix[1:, 1:] - np.outer(column, column) / (pivot or Fraction(1))
    return True


def is_isotropic(X: ArrayLike, tolerance: Fraction) -> bool:
    """Whether the isotropy error is at most `tolerance`, decided exactly."""
    moments = exact_moments(X)
    identity = np.eye(len(moments), dtype=object)
    return all(
        is_positive_semidefinite(tolerance * identity + sign * (moments - identity))
        for sign in (1, -1)
    )


def large_margin_share(dim: Any) -> Any:
    """At error 1/2, any halfspace has squared margin 1/(4 dim) on at least this share of rows."""
    return Fraction(1) / (4 * dim - 1)
