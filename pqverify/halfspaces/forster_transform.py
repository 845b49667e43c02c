"""The Forster transform: arXiv:2605.07005, Definition 24, Theorem 26 and Corollary 27."""

import contextlib
import functools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike
from scipy.linalg.lapack import dlange, dpotrf, dtrtri
from threadpoolctl import ThreadpoolController

from pqverify.engine.arrays import Floats, Integers, Mask, as_rows
from pqverify.engine.errors import InputError, LimitError, require_probability
from pqverify.halfspaces.moments import triangular_product
from pqverify.halfspaces.rows import accurate_product, blocks, column_exponents, rescaled
from pqverify.halfspaces.whitening import MixedWhitening, Start, Whitening

# Rows within these two limits are whitened as they are, with no rescaling.
_WELL_CONDITIONED = 1e7
_MAX_SQUARE = 1e200
# Below this, the scales of the columns do too little harm to be worth setting apart.
_CONDITION_WORTH_BALANCING = 1e3
# With fewer entries, calling numpy takes much of the time, and sampling or float32 saves little.
_MANY_ENTRIES = 50_000
# With no more columns than this, each product is too short to repay waiting for other threads.
_MAX_UNTHREADED_COLUMNS = 128
# A larger tolerance takes too few steps to repay setting up float32.
_MAX_MIXED_TOLERANCE = 1e-4
# The first map is fitted to every k-th row: a larger stride is quicker, but a worse start.
_ROWS_PER_COLUMN = 20
_MAX_STRIDE = 8
# That map is refined if the log of the squared images has this standard deviation, on a few rows.
_UNEVEN_SPREAD, _PROBED_ROWS = 0.25, 128
# A search for a heavy subspace costs several steps, so it waits until the map stretches this much.
_CONDITION_AT_FIRST_SEARCH = 1e4
_CONDITION_BETWEEN_SEARCHES = 30
_MAX_CONDITION = 1e16
# A row is in a subspace if its distance from it is at most this share of its length.
_FLATNESS = 1e-14


class Subspace(NamedTuple):
    basis: Floats
    members: Mask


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
    _scaled_basis: Floats | None = field(default=None, repr=False)

    @property
    def matrix(self) -> Floats:
        """The linear map, n by `dim`: `transform(rows)` is `rows @ matrix` with unit rows."""
        return np.ldexp(self.scaled_matrix, -self.exponents[:, None])

    @property
    def basis(self) -> Floats:
        """Orthonormal columns that span the subspace."""
        if self._scaled_basis is None:
            return np.eye(self.dim)
        # The map spans it too, but less accurately the more it stretches.
        return np.linalg.qr(np.ldexp(self._scaled_basis, self.exponents[:, None]))[0]

    def transform(self, rows: ArrayLike) -> Floats:
        """The rows' images, of unit length and with `dim` columns. An image of 0 stays 0."""
        given = as_rows("rows", rows, dim=len(self.exponents), least=0, finite=True)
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

    Returns
    -------
    ForsterTransform
        The subspace, its rows, and the map.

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
    rows, tolerance = as_rows("X", X), float(tolerance)
    with np.errstate(all="ignore"), _thread_limit(rows):
        return _if_well_conditioned(rows, tolerance) or _with_rescaling(rows, tolerance)


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _thread_limit(rows: Floats) -> contextlib.AbstractContextManager[object]:
    """numpy and scipy each have their own threads, which compete when the two take turns."""
    is_limited = rows.size >= _MANY_ENTRIES and rows.shape[1] <= _MAX_UNTHREADED_COLUMNS
    return _blas().limit(limits=1) if is_limited else contextlib.nullcontext()


def _result(
    whitening: Whitening, inside: Mask, exponents: Integers, basis: Floats | None = None
) -> ForsterTransform:
    error, matrix = whitening.position.error, whitening.scaled_matrix
    return ForsterTransform(inside, whitening.dim, error, exponents, matrix, basis)


def _is_uneven(sample: Floats, whitener: Floats) -> bool:
    """Whether the images' lengths vary so much that they may be far from isotropic."""
    images = sample[:: len(sample) // _PROBED_ROWS + 1].dot(whitener)
    return bool(np.log(np.einsum("ij,ij->i", images, images)).std() > _UNEVEN_SPREAD)


def _rough_start(rows: Floats, tolerance: float, is_mixed: bool) -> Start | None:
    """The map that whitens a sample large enough for the tolerance, if it is well conditioned."""
    stride = int(len(rows) * tolerance**2 / (_ROWS_PER_COLUMN * rows.shape[1])) or 1
    is_small = rows.size < _MANY_ENTRIES
    sample = rows if is_small else rows[:: min(stride, _MAX_STRIDE)]
    triangle, failed = dpotrf(gram := sample.T.dot(sample))
    if failed:
        return None
    whitener, exponents = dtrtri(triangle)[0], None
    if is_small or (not is_mixed and _is_uneven(sample, whitener)):
        # One of Tyler's steps. It needs no eigenvalues, and often saves a step of the descent.
        images = (np.dot if is_small else triangular_product)(whitener.T, sample.T)
        images /= np.sqrt(np.einsum("ij,ij->j", images, images))
        step, failed = dpotrf(images.dot(images.T))
        if not failed and math.isfinite(step[-1, -1]):
            triangle = step.dot(triangle)
            whitener = dtrtri(triangle)[0]
    condition = dlange("F", triangle) * dlange("F", whitener)
    if condition > _CONDITION_WORTH_BALANCING:
        exponents = np.frexp(gram.diagonal())[1].astype(np.int64) // 2
        balanced = np.ldexp(triangle, -exponents), np.ldexp(whitener, exponents[:, None])
        condition = dlange("F", balanced[0]) * dlange("F", balanced[1])
    if not condition < _WELL_CONDITIONED * len(triangle):
        return None
    return Start(whitener, condition, exponents)


def _if_well_conditioned(rows: Floats, tolerance: float) -> ForsterTransform | None:
    """Most data need no rescaling and no subspace, and are whitened as they are."""
    is_mixed = tolerance <= _MAX_MIXED_TOLERANCE and rows.size >= _MANY_ENTRIES
    if not (start := _rough_start(rows, tolerance, is_mixed)):
        return None
    whitening = MixedWhitening(rows, start, tolerance) if is_mixed else Whitening(rows, start)
    if not whitening.position.has_squares_within(_MAX_SQUARE):
        return None
    if whitening.run(tolerance, _WELL_CONDITIONED, may_refine=False) != "isotropic":
        return None
    exponents = np.zeros(rows.shape[1], np.int64) if start.exponents is None else start.exponents
    return _result(whitening, np.ones(len(rows), bool), exponents)


def _nonzero_rows(X: ArrayLike) -> Floats:
    rows = as_rows("X", X, finite=True)
    if not (nonzero := rows.any(axis=1)).all():
        raise InputError(f"row {nonzero.argmin()} of X is zero, so it has no direction; drop it")
    return rows


def _with_rescaling(rows: Floats, tolerance: float) -> ForsterTransform:
    exponents, inside = column_exponents(_nonzero_rows(rows)), np.ones(len(rows), dtype=bool)
    whitening = Whitening(rescaled(rows, exponents), Start(np.eye(rows.shape[1])))
    basis = None
    while subspace := _blocking_subspace(whitening, tolerance):
        inside[inside], basis = subspace.members, subspace.basis
        whitening = Whitening(whitening.rows[subspace.members], Start(basis))
    return _result(whitening, inside, exponents, basis)


def _blocking_subspace(whitening: Whitening, tolerance: float) -> Subspace | None:
    """Run until the rows are isotropic, or else give the subspace that prevents it."""
    max_condition = _CONDITION_AT_FIRST_SEARCH
    while (ending := whitening.run(tolerance, max_condition)) != "isotropic":
        exhausted = ending == "stalled" or whitening.condition > _MAX_CONDITION
        shrinkage = whitening.position.squares / whitening.first_squares
        if found := _heavy_subspace(whitening.rows, whitening.dim, shrinkage, strict=not exhausted):
            return found
        if exhausted:
            raise LimitError(
                f"float64 cannot reach the tolerance {tolerance:g} on these rows: the error "
                f"stopped near {whitening.position.error + whitening.rounding:.1e}, under a map of "
                f"condition {whitening.condition:.0e}. Ask for a larger tolerance"
            )
        max_condition = min(whitening.condition * _CONDITION_BETWEEN_SEARCHES, _MAX_CONDITION)
        whitening.reset_patience()
    return None


def _span(rows: Floats) -> Floats:
    """Orthonormal columns, by pivoted QR. Each block is first cut to the rows that span it."""
    dim = rows.shape[1]
    parts = blocks(len(rows), dim)
    if len(parts) > 1 and len(parts) * dim < len(rows) / 2:
        pivots = [scipy.linalg.qr(rows[part].T, mode="r", pivoting=True)[1] for part in parts]
        return _span(np.vstack([rows[p][c[:dim]] for p, c in zip(parts, pivots, strict=True)]))
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    basis, triangle, _ = scipy.linalg.qr(units.T, mode="economic", pivoting=True)
    return np.asarray(basis[:, np.abs(triangle.diagonal()) > _FLATNESS / 2])


def _members(rows: Floats, basis: Floats, flatness: float = _FLATNESS) -> Mask:
    normals = scipy.linalg.qr(basis)[0][:, basis.shape[1] :]
    inside = np.empty(len(rows), dtype=bool)
    for block in blocks(*rows.shape):
        distances = np.linalg.norm(rows[block] @ normals, axis=1)
        inside[block] = distances <= flatness * np.linalg.norm(rows[block], axis=1)
    return inside


def _refitted(rows: Floats, basis: Floats) -> Subspace:
    """A basis of nearly dependent rows is inaccurate, so refit it to all the rows near it."""
    members = _members(rows, basis)
    for flatness in (1e-6, 1e-10):
        near = _members(rows, basis, flatness)
        if near.sum() > members.sum() and (refitted := _span(rows[near])).shape == basis.shape:
            return Subspace(refitted, _members(rows, refitted))
    return Subspace(basis, members)


def _heavy_subspace(rows: Floats, dim: int, shrinkage: Floats, *, strict: bool) -> Subspace | None:
    """A subspace of k < `dim` dimensions with k/`dim` of the rows, or more if `strict`.

    Whitening shrinks the rows of such a subspace without end, so they come first by `shrinkage`.
    """
    if len(rows) < dim:  # Any one row would do, but their span keeps them all.
        return _refitted(rows, _span(rows))
    order, rank = np.argsort(shrinkage), 1
    while rank < dim:
        needed = (rank * len(rows) - (not strict)) // dim + 1
        basis = _span(rows[order[:needed]])
        if basis.shape[1] <= rank and (found := _refitted(rows, basis)).members.sum() >= needed:
            return found
        rank = max(rank + 1, basis.shape[1])
    return None


def isotropy_error(X: ArrayLike) -> float:
    """The spectral distance from the identity of n x mean(uu^T), over the unit rows u.

    Parameters
    ----------
    X
        A matrix with n columns.

    Returns
    -------
    float
        0 if the rows are in radial isotropic position.

    Raises
    ------
    InputError
        If `X` is not a matrix of finite, nonzero rows.
    """
    rows = _nonzero_rows(X)
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    moments = units.T @ units * (rows.shape[1] / len(rows))
    return float(np.abs(np.linalg.eigvalsh(moments) - 1).max())
