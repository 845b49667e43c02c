"""Arithmetic on rows: lifting them (arXiv:2605.07005, Lemma 15), and limiting their rounding."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pqverify.engine.arrays import Floats, Integers

ROUNDOFF = 2.0**-53
SINGLE_ROUNDOFF = 2.0**-24
_BLOCK_ENTRIES = 2**15
_MIN_BLOCK = 512
_HARMLESS_EXPONENTS = 6
_NO_EXPONENT = -(2**20)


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
    return np.asarray(left_high @ right_high + small)


def lowered(queries: Any) -> Any:
    """The point x/c that stands for each row (x, c)."""
    return queries[:, :-1] / queries[:, -1:]


def lifted_answers(query: Callable[[Any], Any], queries: Any) -> Any:
    """f(x/c) sign(c) for each row (x, c): the sign of w.x - c theta, or of c if that is 0."""
    return query(lowered(queries)) * np.where(queries[:, -1] > 0, 1, -1)
