"""The Forster transform: arXiv:2605.07005, Theorem 26 and Corollary 27."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.lapack import dlange, dpotrf, dtrtri

from pqverify.engine.arrays import Floats, Integers, Mask
from pqverify.engine.errors import InputError, LimitError, require_probability
from pqverify.halfspaces.rows import (
    accurate_product,
    as_matrix,
    blocks,
    column_exponents,
    finite_matrix,
    rescaled,
)
from pqverify.halfspaces.subspaces import Subspace, heavy_subspace
from pqverify.halfspaces.whitening import Whitening

_MILD_CONDITION = 1e7
_MILD_SQUARES = 1e200
_ROWS_PER_COLUMN = 20
_LONGEST_STRIDE = 8
_CONDITION_AT_FIRST_SEARCH = 1e4
_CONDITION_BETWEEN_SEARCHES = 30
_MAX_CONDITION = 1e16


@dataclass(frozen=True, eq=False)
class ForsterTransform:
    """A subspace, and a map that puts the rows in it in radial isotropic position.

    Attributes
    ----------
    inside
        Which rows lie in the subspace: at least `dim` in every n, for n columns.
    dim
        The dimension of the subspace.
    error
        The spectral distance from the identity of `dim` x mean(uu^T), over the transformed rows
        u of the subspace, as measured on the rows that were given.
    exponents, scaled_matrix
        The map divides column j by 2^exponents[j], and then multiplies by `scaled_matrix`.
    """

    inside: Mask = field(repr=False)
    dim: int
    error: float
    exponents: Integers = field(repr=False)
    scaled_matrix: Floats = field(repr=False)

    @property
    def matrix(self) -> Floats:
        """The linear map, n by `dim`: `transform(rows)` is `rows @ matrix` with unit rows."""
        return np.ldexp(self.scaled_matrix, -self.exponents[:, None])

    @property
    def basis(self) -> Floats:
        """Orthonormal columns that span the subspace."""
        spanning = np.linalg.svd(self.scaled_matrix, full_matrices=False)[0]
        return np.linalg.qr(np.ldexp(spanning, self.exponents[:, None]))[0]

    def transform(self, rows: ArrayLike) -> Floats:
        """The rows' images, of unit length and with `dim` columns. An image of 0 stays 0."""
        given = finite_matrix("rows", rows, len(self.exponents))
        units = np.zeros((len(given), self.dim))
        for block in blocks(*given.shape):
            points = rescaled(given[block], self.exponents)
            images = accurate_product(self.scaled_matrix.T, points.T).T
            lengths = np.linalg.norm(images, axis=1, keepdims=True)
            np.divide(images, lengths, out=units[block], where=lengths > 0)
        return units


def forster(X: ArrayLike, tolerance: float = 0.5) -> ForsterTransform:
    """Put the rows of `X`, or those in a subspace that holds its share, in isotropic position.

    Parameters
    ----------
    X
        Finite, nonzero rows. Only their directions matter.
    tolerance
        The spectrum of dim x mean(uu^T) will lie within this of 1.

    Raises
    ------
    InputError
        If a row is zero, or holds NaN or infinity.
    LimitError
        If float64 cannot reach `tolerance` on these rows. The message gives what it reached.

    Examples
    --------
    >>> found = forster([[1, 0], [2, 0], [3, 0], [4, 0], [1, 1]])
    >>> found.dim, found.inside.tolist()
    (1, [True, True, True, True, False])
    """
    require_probability("tolerance", tolerance)
    rows = as_matrix("X", X)
    with np.errstate(all="ignore"):
        return _if_mild(rows, float(tolerance)) or _with_care(rows, float(tolerance))


def _certificate(whitening: Whitening, inside: Mask, exponents: Integers) -> ForsterTransform:
    position = whitening.position
    return ForsterTransform(inside, whitening.dim, position.error, exponents, position.matrix)


def _rough_start(rows: Floats, tolerance: float) -> tuple[Floats, float] | None:
    """The whitener of a sample large enough for the tolerance, and a bound on its condition."""
    stride = int(len(rows) * tolerance**2 / (_ROWS_PER_COLUMN * rows.shape[1])) or 1
    sample = rows[:: min(stride, _LONGEST_STRIDE)]
    triangle, failed = dpotrf(sample.T @ sample)
    if failed:
        return None
    whitener = dtrtri(triangle)[0]
    condition = dlange("F", triangle) * dlange("F", whitener)
    return (whitener, condition) if condition < _MILD_CONDITION * len(triangle) else None


def _if_mild(rows: Floats, tolerance: float) -> ForsterTransform | None:
    """Most data need no rescaling, no subspace and no copy."""
    if not (start := _rough_start(rows, tolerance)):
        return None
    whitening = Whitening(rows, *start)
    squares = whitening.first_squares
    if not 1 / _MILD_SQUARES < squares.min() <= squares.max() < _MILD_SQUARES:
        return None
    if whitening.run(tolerance, _MILD_CONDITION, may_refine=False) != "isotropic":
        return None
    return _certificate(whitening, np.ones(len(rows), bool), np.zeros(rows.shape[1], np.int64))


def _with_care(rows: Floats, tolerance: float) -> ForsterTransform:
    if not (nonzero := finite_matrix("X", rows).any(axis=1)).all():
        raise InputError(f"row {nonzero.argmin()} of X is zero, so it has no direction; drop it")
    exponents, inside = column_exponents(rows), np.ones(len(rows), dtype=bool)
    whitening = Whitening(rescaled(rows, exponents), np.eye(rows.shape[1]))
    while subspace := _obstacle(whitening, tolerance):
        inside[inside] = subspace.members
        whitening = Whitening(whitening.rows[subspace.members], subspace.basis)
    return _certificate(whitening, inside, exponents)


def _obstacle(whitening: Whitening, tolerance: float) -> Subspace | None:
    """Run until the rows are isotropic, or else give the subspace that prevents it."""
    most_condition = _CONDITION_AT_FIRST_SEARCH
    while (ending := whitening.run(tolerance, most_condition)) != "isotropic":
        last_chance = ending == "stalled" or whitening.condition > _MAX_CONDITION
        shrinkage = whitening.position.squares / whitening.first_squares
        if found := heavy_subspace(
            whitening.rows, whitening.dim, shrinkage, strict=not last_chance
        ):
            return found
        if last_chance:
            raise LimitError(
                f"float64 cannot reach the tolerance {tolerance:g} on these rows: the error "
                f"stopped near {whitening.least_error + whitening.rounding:.1e}, under a map of "
                f"condition {whitening.condition:.0e}. Ask for a larger tolerance"
            )
        most_condition = min(whitening.condition * _CONDITION_BETWEEN_SEARCHES, _MAX_CONDITION)
        whitening.forgive()
    return None
