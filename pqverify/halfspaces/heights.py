"""Exact arithmetic along a normal that is known exactly."""

from functools import cached_property
from typing import Any

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Mask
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
