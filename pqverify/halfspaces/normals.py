"""Finding the ratios of the weights exactly, and computing with them in whole numbers.

Two floats have a ratio p/q times a power of two, with p and q of 53 bits. The direction (q, -p)
is then a float too, and the oracle tells whether it is parallel to the boundary. So a search of
the Stern-Brocot tree ends on the ratio itself.
"""

import math
from collections.abc import Generator
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Mask
from pqverify.halfspaces.oracles import Oracle, Precision
from pqverify.halfspaces.rows import blocks

_MANTISSA_BITS = 53
_MIN_EXPONENT = -1073


class Normal:
    """Whole weights. A row's height is its dot product with them, in units that keep it whole."""

    def __init__(self, weights: list[int]) -> None:
        self.weights = np.array(weights, dtype=object)
        self.used = np.array([weight != 0 for weight in weights])
        self.pivot = int(np.abs(self.weights).argmax())

    def heights(self, X: Floats) -> Any:
        heights = np.empty(len(X), dtype=object)
        for block in blocks(*X.shape):
            mantissas, exponents = np.frexp(X[block][:, self.used])
            whole = np.ldexp(mantissas, _MANTISSA_BITS).astype(np.int64).astype(object)
            shifts = (exponents - _MIN_EXPONENT).astype(object)
            heights[block] = (whole * self.weights[self.used] << shifts).sum(axis=1)
        return heights

    def around(self, level: int, X: Floats, least_step: float) -> Floats:
        """Each row moved along the pivot to the three floats that are nearest to that height."""
        moved = X.copy()
        moved[:, self.pivot] = 0
        unit = self.weights[self.pivot] << (_MANTISSA_BITS - _MIN_EXPONENT)
        moved[:, self.pivot] = (level - self.heights(moved)) / unit
        steps = np.zeros_like(moved)
        steps[:, self.pivot] = np.spacing(np.maximum(np.abs(moved[:, self.pivot]), least_step))
        return np.vstack([moved - steps, moved, moved + steps])

    @cached_property
    def twos(self) -> Integers:
        """The exponent of the largest power of two in each weight, or 0 for a weight of 0."""
        return np.array([max(0, (each & -each).bit_length() - 1) for each in self.weights])

    @cached_property
    def odd_parts(self) -> Any:
        return self.weights >> self.twos.astype(object)

    def sums_exactly(self, X: Floats, bits: int) -> Mask:
        """The rows for which every partial sum of the dot product has at most so many bits."""
        with np.errstate(all="ignore"):
            terms = np.ldexp(X, self.twos) * self.used
            totals = np.abs(terms) @ np.abs(self.odd_parts.astype(float))
            grains = np.ldexp(1.0, np.frexp(totals)[1] - bits)
            return np.asarray((terms % grains[:, None] == 0).all(axis=1) & np.isfinite(totals))


Terms: TypeAlias = tuple[int, int]
RatioSearch: TypeAlias = Generator[tuple[float, float], int, Fraction | None]
"""Offers a numerator and a denominator, and is told the sign of the ratio less that fraction."""


def _descent(near: Terms, far: Terms, exponent: int, most: int) -> RatioSearch:
    """Find the ratio / 2^exponent between two neighbours in the tree, by steps that double."""
    side, short = 1, 0
    while max(near[0] + far[0], near[1] + far[1]) <= most:
        over = 0
        while over != short + 1:
            steps = (short + over) // 2 if over else max(1, 2 * short)
            top, bottom = near[0] + steps * far[0], near[1] + steps * far[1]
            answer = -side if max(top, bottom) > most else (yield top * 2.0**exponent, bottom)
            if not answer:
                return Fraction(top, bottom) * Fraction(2) ** exponent
            short, over = (steps, over) if answer == side else (short, steps)
        near, far = far, (near[0] + short * far[0], near[1] + short * far[1])
        side, short = -side, 1
    return None


def _ratio(precision: Precision) -> RatioSearch:
    high = int(math.log2(precision.reach)) * 2 // 3
    low, most = -high, 2**precision.bits
    while high - low > 1:
        middle = (low + high) // 2
        if not (answer := (yield 2.0**middle, 1)):
            return Fraction(2) ** middle
        low, high = (middle, high) if answer > 0 else (low, middle)
    # Which of the two mantissas is the larger is not known.
    found = yield from _descent((1, 1), (2, 1), low, most)
    return found or (yield from _descent((1, 2), (1, 1), high, most))


def integer_normal(oracle: Oracle, columns: Mask) -> list[int] | None:
    """Whole numbers in proportion to the weights of `columns`, and 0 for the other columns.

    None if there are none to find. An oracle that rounds may suggest wrong ones.
    """
    reach, sides = oracle.precision.reach, np.zeros(oracle.dim, dtype=int)
    sides[columns] = oracle.slope_signs(reach * np.eye(oracle.dim)[columns])
    if not sides.any():
        return [0] * oracle.dim
    pivot, *others = np.flatnonzero(sides).tolist()
    searches = {column: _ratio(oracle.precision) for column in others}
    offers = {column: next(search) for column, search in searches.items()}
    ratios = {pivot: Fraction(1)}
    while offers:
        directions = np.zeros((len(offers), oracle.dim))
        for row, (column, (top, bottom)) in enumerate(offers.items()):
            scale = math.ldexp(reach, -math.frexp(max(top, bottom))[1])
            directions[row, column], directions[row, pivot] = bottom * scale, -top * scale
        for column, answer in zip(
            list(offers), oracle.slope_signs(directions * sides), strict=True
        ):
            try:
                offers[column] = searches[column].send(int(answer))
            except StopIteration as finished:
                if finished.value is None:
                    return None
                ratios[column] = finished.value
                del offers[column]
    common = math.lcm(*(ratio.denominator for ratio in ratios.values()))
    return [int(ratios.get(j, 0) * common) * side for j, side in enumerate(sides.tolist())]
