"""Descending to radial isotropic position.

Barthe's objective, mean log|xA|^2 at det A = 1, is convex along the curves A exp(tH) for
symmetric H, and is least just where the unit rows are isotropic. We run L-BFGS along those
curves. Every step is measured on the rows as given, so no rounding builds up unseen.
"""

import math
from collections import deque
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy, ddot
from scipy.linalg.lapack import dsyevd

from pqverify.engine.arrays import Floats
from pqverify.halfspaces.rows import ROUNDOFF, accurate_product, blocks, split_bits

_MEMORY = 8
_PATIENCE = 40
_MAX_STEP = 3.0
_MIN_EIGENVALUE = 1e-14
_SHORT_STEP = 0.25
_NEARLY_SINGULAR = 1e-4
# A map that stretches more may look isotropic only because it magnifies rounding errors.
_MAX_TRUSTED_CONDITION = 1e12


class Position(NamedTuple):
    """`squares` holds |xA|^2 for each row, and `gradient` the flattened log of the moments."""

    matrix: Floats
    squares: Floats
    gradient: Floats
    error: float
    steepness: float
    least_eigenvalue: float


class Whitening:
    """The descent for one set of rows, from the map `start` and within the span of its columns."""

    def __init__(self, rows: Floats, start: Floats, condition: float = 1.0) -> None:
        self.rows = rows
        self.dim: int = start.shape[1]
        self.accurate = False
        self.condition = condition  # An upper bound, made exact whenever it matters.
        self._blocks, self._identity = blocks(*rows.shape), np.eye(self.dim)
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
        self.position = self._measured(start)
        self.first_squares = self.position.squares
        self.least_error, self._idle_steps = self.position.error, 0

    @property
    def rounding(self) -> float:
        """About the most that rounding can hide of the error."""
        gain = 2.0 ** -split_bits(self.rows.shape[1]) if self.accurate else 1.0
        return 2 * ROUNDOFF * (self.dim + 2) * (1 + gain * self.condition)

    def run(
        self, tolerance: float, max_condition: float, *, may_refine: bool = True
    ) -> Literal["isotropic", "stretched", "stalled"]:
        """Step until the tolerance is met, the map passes `max_condition`, or progress ends."""
        while True:
            if self._within(tolerance) and self.condition < _MAX_TRUSTED_CONDITION:
                return "isotropic"
            if self.condition > max_condition or self._rounding_matters(tolerance):
                self.condition = float(np.linalg.cond(self.position.matrix))
                if self.condition > max_condition:
                    return "stretched"
                if self._rounding_matters(tolerance):
                    if not may_refine:
                        return "stalled"
                    self.accurate = True
                    self.position = self._measured(self.position.matrix)
            if self._within(tolerance):
                return "isotropic"
            if self._idle_steps > _PATIENCE:
                return "stalled"
            self._step()
            improved = self.position.error < 0.9 * self.least_error
            self._idle_steps = 0 if improved else self._idle_steps + 1
            if improved:
                self.least_error = self.position.error

    def reset_patience(self) -> None:
        """A map that is still stretching has not stalled, though its error may stand still."""
        self._idle_steps = 0

    def _within(self, tolerance: float) -> bool:
        return self.position.error + self.rounding <= tolerance

    def _rounding_matters(self, tolerance: float) -> bool:
        return not self.accurate and self.rounding > tolerance / 8

    def _measured(self, matrix: Floats) -> Position:
        squares, moments = np.empty(len(self.rows)), np.zeros((self.dim, self.dim))
        multiply = accurate_product if self.accurate else np.dot
        for block in self._blocks:
            images = multiply(matrix.T, self.rows[block].T)
            lengths = np.sqrt(np.einsum("ij,ij->j", images, images, out=squares[block]))
            images *= np.reciprocal(lengths, out=lengths)
            moments += images.dot(images.T)
        moments *= self.dim / len(self.rows)
        values, vectors, _ = dsyevd(moments)
        logs = np.log(np.maximum(values, _MIN_EIGENVALUE))
        gradient = (vectors * (logs - math.fsum(logs) / self.dim)).dot(vectors.T).ravel()
        error = float(max(values[-1] - 1, 1 - values[0]))
        return Position(matrix, squares, gradient, error, ddot(gradient, gradient), values[0])

    def _step(self) -> None:
        old = self.position
        if nearly_singular := old.least_eigenvalue < _NEARLY_SINGULAR:
            self._pairs.clear()  # Far from the optimum, past curvature causes overshoots.
        step, new, growth = self._tried(self._direction())
        if new.steepness > old.steepness and self._rose(old, new):
            step, new, growth = self._tried(step / 3)
            if new.steepness > old.steepness and self._rose(old, new):
                self._pairs.clear()
                step, new, growth = self._tried(-old.gradient)  # Tyler's step always descends.
        change = new.gradient - old.gradient
        if not nearly_singular and (curvature := ddot(step, change)) > 0:
            self._pairs.append((step, change, curvature))
        self.position, self.condition = new, self.condition * growth

    def _rose(self, old: Position, new: Position) -> bool:
        return not np.log(new.squares / old.squares).mean() <= self.rounding

    def _direction(self) -> Floats:
        """The two-loop recursion, from the Hessian that uniform directions would give."""
        direction, weights = -self.position.gradient, []
        for step, change, curvature in reversed(self._pairs):
            weights.append(ddot(step, direction) / curvature)
            direction = daxpy(change, direction, a=-weights[-1])
        if self.position.error < 0.9 or self._pairs:
            direction *= (self.dim + 2) / self.dim
        for step, change, curvature in self._pairs:
            direction = daxpy(
                step, direction, a=weights.pop() - ddot(change, direction) / curvature
            )
        return direction

    def _tried(self, step: Floats) -> tuple[Floats, Position, float]:
        """The step as capped, where it leads, and the most that it can multiply the condition."""
        half, length = step.reshape(self.dim, self.dim) / 2, math.sqrt(ddot(step, step))
        if length < _SHORT_STEP:
            factor, growth = self._identity + half + half.dot(half) / 2, math.exp(length)
        else:
            values, vectors, _ = dsyevd(half)
            longest = max(_MAX_STEP, math.sqrt(self.position.steepness))
            if (spread := values[-1] - values[0]) > longest:
                step, values = step * (longest / spread), values * (longest / spread)
            factor = (vectors * np.exp(values)).dot(vectors.T)
            growth = math.exp(min(spread, longest))
        return step, self._measured(self.position.matrix.dot(factor)), growth
