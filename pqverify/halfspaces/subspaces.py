"""Finding a subspace that holds more than its share of the rows."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from pqverify.engine.arrays import Floats, Mask
from pqverify.halfspaces.rows import blocks

FLATNESS = 1e-14
"""A row is in a subspace if its distance from it is at most this share of its length."""


class Subspace(NamedTuple):
    basis: Floats
    members: Mask


def _span(rows: Floats) -> Floats:
    """Orthonormal columns, by pivoted QR. Each block is first cut to the rows that span it."""
    dim = rows.shape[1]
    parts = blocks(len(rows), dim)
    if len(parts) > 1 and len(parts) * dim < len(rows) / 2:
        pivots = [scipy.linalg.qr(rows[part].T, mode="r", pivoting=True)[1] for part in parts]
        return _span(np.vstack([rows[p][c[:dim]] for p, c in zip(parts, pivots, strict=True)]))
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    basis, triangle, _ = scipy.linalg.qr(units.T, mode="economic", pivoting=True)
    return np.asarray(basis[:, np.abs(triangle.diagonal()) > FLATNESS / 2])


def _members(rows: Floats, basis: Floats, flatness: float = FLATNESS) -> Mask:
    normals = scipy.linalg.qr(basis)[0][:, basis.shape[1] :]
    inside = np.empty(len(rows), dtype=bool)
    for block in blocks(*rows.shape):
        distances = np.linalg.norm(rows[block] @ normals, axis=1)
        inside[block] = distances <= flatness * np.linalg.norm(rows[block], axis=1)
    return inside


def _closed(rows: Floats, basis: Floats) -> Subspace:
    """Rows that span a subspace only thinly tilt it, so refit it to all that lie near it."""
    members = _members(rows, basis)
    for flatness in (1e-6, 1e-10):
        near = _members(rows, basis, flatness)
        if near.sum() > members.sum() and (refitted := _span(rows[near])).shape == basis.shape:
            return Subspace(refitted, _members(rows, refitted))
    return Subspace(basis, members)


def heavy_subspace(rows: Floats, dim: int, shrinkage: Floats, *, strict: bool) -> Subspace | None:
    """A subspace of k < `dim` dimensions with k/`dim` of the rows, or more if `strict`.

    Whitening shrinks the rows of such a subspace without end, so they come first by `shrinkage`.
    """
    if len(rows) < dim:  # Any one row would do, but their span keeps them all.
        return _closed(rows, _span(rows))
    order, rank = np.argsort(shrinkage), 1
    while rank < dim:
        needed = (rank * len(rows) - (not strict)) // dim + 1
        basis = _span(rows[order[:needed]])
        if basis.shape[1] <= rank and (found := _closed(rows, basis)).members.sum() >= needed:
            return found
        rank = max(rank + 1, basis.shape[1])
    return None
