"""Checking rows at the door, and rescaling them by powers of two, which never rounds."""

import numpy as np
from numpy.typing import ArrayLike

from pqverify.engine.arrays import Floats, Integers
from pqverify.engine.errors import InputError

ROUNDOFF = 2.0**-53
_BLOCK_ENTRIES = 2**15
_MIN_BLOCK = 512
_HARMLESS_EXPONENTS = 6
_NO_EXPONENT = -(2**20)


def as_matrix(name: str, X: ArrayLike, columns: int | None = None) -> Floats:
    """`X` in float64. Given `columns`, it must have that many, and may have no rows."""
    try:
        given = np.asarray(X)
        rows = given.astype(float, copy=False, casting="unsafe" if given.dtype == "O" else "safe")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be rows of real numbers that fit float64: {error}") from None
    if columns is None and (rows.ndim != 2 or not rows.size):
        raise InputError(f"{name} must have at least one row and column, not shape {rows.shape}")
    if columns is not None and rows.shape[1:] != (columns,):
        raise InputError(f"{name} must be rows of {columns} numbers, not shape {rows.shape}")
    return rows


def finite_matrix(name: str, X: ArrayLike, columns: int | None = None) -> Floats:
    rows = as_matrix(name, X, columns)
    if not (finite := np.isfinite(rows)).all():
        raise InputError(f"row {finite.all(axis=1).argmin()} of {name} holds NaN or infinity")
    return rows


def blocks(count: int, columns: int) -> list[slice]:
    """Runs of rows that fit the processor's cache."""
    size = max(_MIN_BLOCK, _BLOCK_ENTRIES // columns)
    return [slice(start, start + size) for start in range(0, count, size)]


def column_exponents(rows: Floats) -> Integers:
    """The c that best fits log2|x_ij| = r_i + c_j over the nonzero entries; no row is zero."""
    dim = rows.shape[1]
    system, target = np.zeros((dim, dim)), np.zeros(dim)
    for block in blocks(*rows.shape):
        used, exponents = (rows[block] != 0).astype(float), np.frexp(rows[block])[1]
        shares = used / used.sum(axis=1, keepdims=True)
        system += np.diag(used.sum(axis=0)) - shares.T @ used
        target += exponents.sum(axis=0) - exponents.sum(axis=1) @ shares
    fitted = np.linalg.lstsq(system, target, rcond=1e-11)[0]
    return np.array(np.round(fitted * (np.ptp(fitted) > _HARMLESS_EXPONENTS)), dtype=np.int64)


def rescaled(rows: Floats, exponents: Integers) -> Floats:
    """Column j over 2^exponents[j], then each row scaled to a largest entry in [1/2, 1)."""
    scaled, shifts = np.empty(rows.shape), exponents.astype(np.int32)
    for block in blocks(*rows.shape):
        mantissas, powers = np.frexp(rows[block])
        powers = np.where(mantissas == 0, _NO_EXPONENT, powers - shifts)
        np.ldexp(mantissas, powers - powers.max(axis=1, keepdims=True), out=scaled[block])
    return scaled


def product_rounding(terms: int) -> float:
    """Rounding moves a dot product x.y by less than this times |x|.|y|, with a few to spare."""
    return (terms + 4) * ROUNDOFF


def split_bits(terms: int) -> int:
    """Sums of `terms` products of two numbers with so many bits are exact."""
    return (53 - terms.bit_length()) // 2


def accurate_product(left: Floats, right: Floats) -> Floats:
    """`left @ right` with `split_bits` more correct bits, for entries of `right` at most 1."""
    grid = 2.0 ** split_bits(len(right))
    scale = np.ldexp(grid, -np.frexp(np.abs(left).max(axis=1, keepdims=True))[1])
    left_high, right_high = np.round(left * scale) / scale, np.round(right * grid) / grid
    small = left_high @ (right - right_high) + (left - left_high) @ right
    product: Floats = left_high @ right_high + small
    return product
