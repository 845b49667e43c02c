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
from scipy.linalg.blas import ddot
from scipy.linalg.lapack import dsyevd

from pqverify.engine.arrays import Floats
from pqverify.halfspaces.rows import SINGLE_ROUNDOFF

SERIES_RADIUS = 0.3
"""Up to this Frobenius norm, two terms of a series stand in for a matrix's log or exp."""

_MIN_EIGENVALUE = 1e-14
# Longer blocks make fewer calls to numpy, but leave the cache and round more in float32.
_BLOCK_ENTRIES = 2**17
_MIN_BLOCK, _MAX_BLOCK = 1024, 8192
# The bound on the rounding of an update is to first order, and is given only up to this change.
_MAX_BOUNDED_CHANGE = 0.01


@functools.lru_cache(maxsize=8)
def identity(dim: int) -> Floats:
    matrix = np.eye(dim)
    matrix.flags.writeable = False
    return matrix


def norm(matrix: Floats) -> float:
    """The Frobenius norm. On small matrices this is several times quicker than numpy's."""
    entries = matrix.ravel()
    return math.sqrt(ddot(entries, entries))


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
            if self.distance < SERIES_RADIUS:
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
    return [room[start : start + length].reshape(dim, -1) for start in range(0, len(rows), length)]


def single_product(left: Floats, right: Floats) -> Any:
    return left.astype(np.float32) @ right.astype(np.float32)


def measure(
    rows: Floats,
    matrix: Floats,
    multiply: Callable[[Floats, Floats], Any] = np.matmul,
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


def update(base: Position, units: list[Any], factor: Floats) -> Position:
    """The position of `base.matrix @ factor`, from the `units` that measuring `base` gave.

    Under F, a unit image u gets the squared length 1 + q, where q = u^T (FF^T - I) u. So the new
    moments are F^T M F, where M weights each uu^T of the base by 1 / (1 + q). The least of those
    weights multiplies the moments of the base, in float64. Only what the others have above it is
    summed in float32, so the rounding shrinks with the step.
    """
    dim, length = len(factor), units[0].shape[1]
    change = factor.dot(factor.T) - identity(dim)
    single = change.astype(np.float32)
    q = np.concatenate([np.einsum("ij,ij->j", single @ block, block) for block in units])
    most, stretches = float(q.max()), 1 + q
    scales, gained = np.sqrt((most - q) / stretches), np.zeros((dim, dim))
    for number, block in enumerate(units):
        scaled = block * scales[number * length : (number + 1) * length]
        gained += scaled.dot(scaled.T)
    gained *= dim / len(q)
    moments = factor.T.dot((base.moments + gained) / (1 + most)).dot(factor)
    rounding = math.inf
    if (size := norm(change)) < _MAX_BOUNDED_CHANGE:
        # A sum of k terms errs by at most k roundoffs of their sizes. Each q takes two sums of
        # `dim` terms. `gained` sums a block, whose sizes form a matrix with the same trace.
        roundoffs = (2 * dim + 4) * size * (1 + base.distance) + (length + 10) * gained.trace()
        rounding = base.single_rounding + 1.1 * SINGLE_ROUNDOFF * roundoffs
    return Position(base.matrix.dot(factor), moments, base.squares * stretches, rounding)
