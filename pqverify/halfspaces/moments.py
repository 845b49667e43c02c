"""Measuring how far a map leaves the rows from isotropic: the costly part of a Forster transform.

The moments of a map are dim x mean(uu^T), over the unit images u of the rows. `measure` computes
them from the rows. `update` gets those of a nearby map in about half the time, by computing only
their change, in float32.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.blas import ddot, strmm
from scipy.linalg.lapack import dsyevd

from pqverify.engine.arrays import Floats
from pqverify.halfspaces.rows import SINGLE_ROUNDOFF

LINEAR_RADIUS = 1e-2
"""Up to this Frobenius norm, one term of a series stands in for a matrix's log or exp."""

SERIES_RADIUS = 0.3
"""Up to this spectral norm, two terms do."""

_MIN_EIGENVALUE = 1e-14
# Longer blocks make fewer calls to numpy, but leave the cache.
_BLOCK_ENTRIES = 2**18
_MIN_BLOCK, _MAX_BLOCK = 1024, 8192
# Shorter sums in float32 round less, but below this many terms they take too long.
_MIN_TERMS = 64
# From so many columns on, BLAS's triangular product is quicker than a full one, provided that
# each image is contiguous in memory. With fewer, it is quicker to keep each coordinate contiguous.
_MANY_COLUMNS = 32
# The bound on the rounding of an update is to first order, and is given only up to this change.
_MAX_BOUNDED_CHANGE = 0.01


@functools.lru_cache(maxsize=8)
def identity(dim: int) -> Floats:
    matrix = np.eye(dim)
    matrix.flags.writeable = False
    return matrix


@functools.lru_cache(maxsize=8)
def _folding(dim: int) -> Floats:
    """Entry by entry, this turns a symmetric matrix into a triangle of the same quadratic form."""
    return 2 * np.tri(dim) - np.eye(dim)


def norm(matrix: Floats) -> float:
    """The Frobenius norm. On small matrices this is several times quicker than numpy's."""
    entries = matrix.ravel()
    return math.sqrt(ddot(entries, entries))


def fits_series(matrix: Floats) -> bool:
    """Whether a cheap bound puts this symmetric matrix's spectral norm below `SERIES_RADIUS`."""
    return norm(matrix) < SERIES_RADIUS or norm(matrix.dot(matrix)) < SERIES_RADIUS**2


class Position:
    """A map A and its moments. Their eigenvalues are computed only if they are needed.

    Attributes
    ----------
    squares
        |xA|^2 for each row x.
    single_rounding
        The most that float32 can have moved the moments, in spectral norm.
    distance
        The Frobenius distance of the moments from the identity.
    """

    def __init__(
        self, matrix: Floats, moments: Floats, squares: Floats, single_rounding: float = 0.0
    ) -> None:
        self.matrix, self.moments, self.squares = matrix, moments, squares
        self.single_rounding = single_rounding
        self._excess = moments - identity(len(moments))
        self.distance = norm(self._excess)
        self._values: Floats | None = None
        self._gradient: Floats | None = None

    @property
    def eigenvalues(self) -> Floats:
        if self._values is None:
            self._values = dsyevd(self.moments, compute_v=False)[0]
        return self._values

    @property
    def error(self) -> float:
        """The spectral distance of the moments from the identity."""
        values = self.eigenvalues
        return float(max(values[-1] - 1, 1 - values[0]))

    @property
    def is_near(self) -> bool:
        """Whether the moments are so near the identity that a series gives their log."""
        return self.distance < SERIES_RADIUS or fits_series(self._excess)

    def is_within(self, tolerance: float) -> bool:
        """Whether `error` is at most `tolerance`, which `distance` alone often decides."""
        if self.distance <= tolerance:
            return True
        return self.distance <= tolerance * math.sqrt(len(self.moments)) and self.error <= tolerance

    def has_squares_within(self, limit: float) -> bool:
        """Whether all lie between 1 / `limit` and `limit`, so that none is NaN."""
        return bool(1 / limit < self.squares.min() and self.squares.max() < limit)

    @property
    def gradient(self) -> Floats:
        """The log of the moments, less its mean eigenvalue, flattened."""
        if self._gradient is None:
            dim, excess = len(self.moments), self._excess
            if self.distance < LINEAR_RADIUS:
                self._gradient = excess.ravel()
            elif self.is_near:
                self._gradient = (excess - excess.dot(excess) / 2).ravel()
                self._gradient[:: dim + 1] += self.distance**2 / (2 * dim)
            else:
                self._values, vectors, _ = dsyevd(self.moments)
                logs = np.log(np.maximum(self._values, _MIN_EIGENVALUE))
                self._gradient = (vectors * (logs - math.fsum(logs) / dim)).dot(vectors.T).ravel()
        return self._gradient


def _block_length(columns: int) -> int:
    return min(max(_MIN_BLOCK, _BLOCK_ENTRIES // columns), _MAX_BLOCK)


def empty_units(rows: Floats) -> list[Any]:
    """Room for the unit images in float32: an array for each block, with a column for each row."""
    room, dim = np.empty(rows.shape, np.float32), rows.shape[1]
    length = _block_length(dim)
    parts = (room[start : start + length] for start in range(0, len(rows), length))
    return [part.T if dim >= _MANY_COLUMNS else part.reshape(dim, -1) for part in parts]


def product(left: Floats, right: Floats) -> Floats:
    """`left @ right`, in the layout that is quickest for its number of rows."""
    return (right.T @ left.T).T if len(left) >= _MANY_COLUMNS else left @ right


def triangular_product(lower: Any, right: Any) -> Any:
    """`lower @ right` in float32, for a lower triangular matrix."""
    lower = lower.astype(np.float32, copy=False)
    if len(lower) >= _MANY_COLUMNS:
        return strmm(1, lower.T, right, trans_a=True)
    return lower @ right.astype(np.float32, copy=False)


def _gram(columns: Any, terms: int) -> Any:
    """`columns @ columns.T`, with at most so many `terms` in any sum in float32."""
    if columns.shape[1] <= terms:
        return columns.dot(columns.T)
    extra = columns.shape[1] % terms
    rest, parts = columns[:, :extra], columns[:, extra:].T.reshape(-1, terms, len(columns))
    return (parts.mT @ parts).sum(axis=0, dtype=float) + rest @ rest.T


def measure(
    rows: Floats,
    matrix: Floats,
    multiply: Callable[[Floats, Floats], Any] = product,
    units: list[Any] | None = None,
) -> Position:
    """The position of `matrix`, from every row. The unit images go into `units`, if it is given."""
    dim, length = matrix.shape[1], _block_length(rows.shape[1])
    squares, moments = np.empty(len(rows)), np.zeros((dim, dim))
    for start in range(0, len(rows), length):
        images = multiply(matrix.T, rows[start : start + length].T)
        squares[start : start + length] = scales = np.einsum("ij,ij->j", images, images)
        images *= np.reciprocal(np.sqrt(scales, out=scales), out=scales)
        moments += images.dot(images.T)
        if units:
            units[start // length][...] = images
    moments *= dim / len(rows)
    return Position(matrix, moments, squares)


def update(base: Position, units: list[Any], factor: Floats, aim: float = math.inf) -> Position:
    """The position of `base.matrix @ factor`, from the `units` that measuring `base` gave.

    Under F, a unit image u gets the squared length 1 + q, where q = u^T (FF^T - I) u. So the new
    moments are F^T M F, where M weights each uu^T of the base by 1 / (1 + q). The least of those
    weights multiplies the moments of the base, in float64. Only what the others have above it is
    summed in float32, so the rounding shrinks with the step. That sum is taken in parts, if that
    can bring its rounding down to `aim`.
    """
    dim, length = len(factor), units[0].shape[1]
    change = factor.dot(factor.T) - identity(dim)
    size, lower = norm(change), (change * _folding(dim)).astype(np.float32)
    q = np.concatenate([np.einsum("ij,ij->j", triangular_product(lower, u), u) for u in units])
    most, stretches = float(q.max()), 1 + q
    scales, gained = np.sqrt((most - q) / stretches), np.zeros((dim, dim))
    rounding, terms = math.inf, length
    if size < _MAX_BOUNDED_CHANGE and base.single_rounding < math.inf:
        # A sum of k terms errs by at most k roundoffs of their sizes. Each q takes two sums of
        # `dim` terms. The sizes of the terms of `gained` form a matrix with the same trace.
        trace = float(scales.dot(scales)) * dim / len(q)
        if SINGLE_ROUNDOFF * trace * length > aim:
            terms = max(_MIN_TERMS, int(aim / (SINGLE_ROUNDOFF * trace)))
        roundoffs = (2 * dim + 4) * size * (1 + base.distance) + (terms + 10) * trace
        rounding = base.single_rounding + 1.1 * SINGLE_ROUNDOFF * roundoffs
    for number, block in enumerate(units):
        gained += _gram(block * scales[number * length : (number + 1) * length], terms)
    gained *= dim / len(q)
    moments = factor.T.dot((base.moments + gained) / (1 + most)).dot(factor)
    return Position(base.matrix.dot(factor), moments, base.squares * stretches, rounding)
