"""Descending to radial isotropic position.

Barthe's objective, mean log|xA|^2 at det A = 1, is convex along the curves A exp(tH) for
symmetric H, and is least just where the unit rows are isotropic. We run L-BFGS along those
curves. The moments at each step are measured on the rows as given, or updated from such a
measurement with a bound on the rounding, so no error builds up unseen.
"""

import math
from collections import deque
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy, ddot
from scipy.linalg.lapack import dpotrf, dsyevd, dtrtri

from pqverify.engine.arrays import Floats, Integers
from pqverify.halfspaces.moments import (
    LINEAR_RADIUS,
    SERIES_RADIUS,
    Position,
    empty_units,
    fits_series,
    identity,
    measure,
    norm,
    product,
    triangular_product,
    update,
)
from pqverify.halfspaces.rows import ROUNDOFF, SINGLE_ROUNDOFF, accurate_product, split_bits

_MEMORY = 8
_PATIENCE = 40
_MAX_STEP = 3.0
_MAX_LEVERAGE = 0.05
_NEARLY_SINGULAR = 1e-4
# A map that stretches more may look isotropic only because it magnifies rounding errors.
_MAX_TRUSTED_CONDITION = 1e12


class Start(NamedTuple):
    """A first map, and an upper bound on its condition.

    The size of a column has no effect on rounding. So if `exponents` is given, a map's condition
    is taken as if column j of the rows had been divided by 2^exponents[j].
    """

    matrix: Floats
    condition: float = 1.0
    exponents: Integers | None = None


class _Move(NamedTuple):
    """A step, where it leads, and the most that it can multiply the condition."""

    step: Floats
    position: Position
    growth: float


class Whitening:
    """The descent for one set of rows, within the span of the columns of the first map."""

    def __init__(self, rows: Floats, start: Start) -> None:
        self.rows, self._exponents = rows, start.exponents
        self.dim: int = start.matrix.shape[1]
        self.condition = start.condition  # An upper bound, made exact whenever it matters.
        # The mean curvature for so many uniform directions. Each row's own leverage lowers it.
        self._curvature = self.dim / (self.dim + 2) * (1 - min(self.dim / len(rows), _MAX_LEVERAGE))
        self._accurate = False
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
        self._last_step: tuple[Position, Floats] | None = None
        self.position = self._first(start.matrix)
        self.first_squares = self.position.squares
        self._least_distance, self._idle_steps = self.position.distance, 0

    @property
    def scaled_matrix(self) -> Floats:
        """The map for the rows once their columns are divided as `Start.exponents` says."""
        matrix = self.position.matrix
        return matrix if self._exponents is None else np.ldexp(matrix, self._exponents[:, None])

    @property
    def rounding(self) -> float:
        """About the most that rounding in float64 can hide of the error."""
        gain = 2.0 ** -split_bits(self.rows.shape[1]) if self._accurate else 1.0
        return 2 * ROUNDOFF * (self.dim + 2) * (1 + gain * self.condition)

    def run(
        self, tolerance: float, max_condition: float, *, may_refine: bool = True
    ) -> Literal["isotropic", "stretched", "stalled"]:
        """Step until the tolerance is met, the map passes `max_condition`, or progress ends.

        If rounding comes near the tolerance, it goes on with more accurate products if it
        `may_refine`, and otherwise stalls.
        """
        while not (self._within(tolerance) and self.condition < _MAX_TRUSTED_CONDITION):
            if self.condition > max_condition or self._rounding_matters(tolerance):
                self.condition = float(np.linalg.cond(self.scaled_matrix))
                if self.condition > max_condition:
                    return "stretched"
                if self._rounding_matters(tolerance):
                    if not may_refine:
                        return "stalled"
                    self._accurate, self._last_step = True, None
                    self.position = self._measured(self.position.matrix)
            if self._within(tolerance):
                break
            if self._idle_steps > _PATIENCE:
                return "stalled"
            self._step()
            self._idle_steps += 1
            if self.position.distance < 0.9 * self._least_distance:
                self._least_distance, self._idle_steps = self.position.distance, 0
        return "isotropic"

    def reset_patience(self) -> None:
        """A map that is still stretching has not stalled, though its error may stand still."""
        self._idle_steps = 0

    def _within(self, tolerance: float) -> bool:
        return self.position.is_within(tolerance - self.rounding - self.position.single_rounding)

    def _rounding_matters(self, tolerance: float) -> bool:
        return not self._accurate and self.rounding > tolerance / 8

    def _first(self, matrix: Floats) -> Position:
        return self._measured(matrix)

    def _measured(self, matrix: Floats) -> Position:
        return measure(self.rows, matrix, accurate_product if self._accurate else product)

    def _after(self, factor: Floats) -> Position:
        return self._measured(self.position.matrix.dot(factor))

    def _step(self) -> None:
        old = self.position
        nearly_singular = not old.is_near and old.eigenvalues[0] < _NEARLY_SINGULAR
        if old.squares is self.first_squares and not (nearly_singular or old.is_near):
            self._start_again()
            return
        self._learn_curvature()
        if nearly_singular:
            self._pairs.clear()  # Far from the optimum, past curvature causes overshoots.
        move = self._tried(self._direction())
        if self._is_worse(move.position):
            move = self._tried(move.step / 3)
            if self._is_worse(move.position):
                self._pairs.clear()
                move = self._tried(-old.gradient)  # Tyler's step always descends.
        self.position, self.condition = move.position, self.condition * move.growth
        self._last_step = None if nearly_singular else (old, move.step)

    def _start_again(self) -> None:
        """Mend a poor first map by one of Tyler's steps, which needs no eigenvectors."""
        old = self.position
        self.condition *= math.sqrt(old.eigenvalues[-1] / old.eigenvalues[0])
        self.position = self._first(old.matrix.dot(dtrtri(dpotrf(old.moments)[0])[0]))

    def _learn_curvature(self) -> None:
        """Pair the last step with the change that it made to the gradient."""
        gradient = self.position.gradient
        if self._last_step:
            before, step = self._last_step
            change = gradient - before.gradient
            if (curvature := ddot(step, change)) > 0:
                self._pairs.append((step, change, curvature))

    def _is_worse(self, new: Position) -> bool:
        """Whether both the gradient and the objective have grown."""
        old = self.position
        if new.distance < min(old.distance, SERIES_RADIUS):
            return False
        if not norm(new.gradient) > norm(old.gradient):
            return False
        return not np.log(new.squares / old.squares).mean() <= self.rounding

    def _direction(self) -> Floats:
        """The two-loop recursion, from the Hessian that uniform directions would give."""
        direction, weights = -self.position.gradient, []
        for step, change, curvature in reversed(self._pairs):
            weights.append(ddot(step, direction) / curvature)
            direction = daxpy(change, direction, a=-weights[-1])
        if self._pairs or self.position.is_near or self.position.is_within(0.9):
            direction /= self._curvature
        for step, change, curvature in self._pairs:
            direction = daxpy(
                step, direction, a=weights.pop() - ddot(change, direction) / curvature
            )
        return direction

    def _tried(self, step: Floats) -> _Move:
        """Multiply the map by exp(`step` / 2), having cut the step down if it is too long."""
        half = (square := step.reshape(self.dim, self.dim)) / 2
        if (length := norm(step)) < LINEAR_RADIUS or fits_series(square):
            factor, growth = identity(self.dim) + half, math.exp(length)
            if length >= LINEAR_RADIUS:
                factor += half.dot(half) / 2
        else:
            values, vectors, _ = dsyevd(half)
            longest = max(_MAX_STEP, norm(self.position.gradient))
            if (spread := values[-1] - values[0]) > longest:
                step, values = step * (longest / spread), values * (longest / spread)
            factor = (vectors * np.exp(values)).dot(vectors.T)
            growth = math.exp(min(spread, longest))
        return _Move(step, self._after(factor), growth)


# Updates steer the descent to about this distance from isotropy before their rounding shows.
_SINGLE_FLOOR = 1e-6
# Rows whose squares lie outside this range may have overflowed or underflowed in float32.
_MAX_SINGLE_SQUARE = 1e30
# An update loses accuracy as its factor leaves the identity, by this much in Frobenius norm.
_MAX_UPDATE = 1.0
# With sums of a quick length, an update rounds by about this share of the length of its step.
_USUAL_ROUNDING = 1e-4


class MixedWhitening(Whitening):
    """The same descent in little over half the time, for many rows and a small `tolerance`.

    Most steps only update the moments of the last measured position, the base. The rows are
    measured again when the rest of the way looks so short that updates can certify the result.
    That is usually the only pass in float64. Wrong guesses here cost time, and never accuracy.
    """

    def __init__(self, rows: Floats, start: Start, tolerance: float) -> None:
        self._units = empty_units(rows)
        # Updates aim to round by the first of these. Past the second, the rows are measured again.
        self._aim, self._max_rounding = 0.3 * tolerance, 0.9 * tolerance
        self._short = self._aim / _USUAL_ROUNDING  # From this distance, updates can do the rest.
        self._rate = 1.0  # The share of the distance that the last step left.
        super().__init__(rows, start)

    def _first(self, matrix: Floats) -> Position:
        """Measure in float32, if its errors should average out to less than the floor."""
        if SINGLE_ROUNDOFF * self.condition < _SINGLE_FLOOR * math.sqrt(self.rows.size) / 4:
            rounded = matrix.astype(np.float32).astype(float)
            rough = measure(self.rows, rounded, triangular_product, self._units)
            if rough.has_squares_within(_MAX_SINGLE_SQUARE):
                rough.single_rounding = math.inf
                return self._as_base(rough)
        return self._measured(matrix)

    def _measured(self, matrix: Floats) -> Position:
        return self._as_base(measure(self.rows, matrix, units=self._units))

    def _as_base(self, position: Position) -> Position:
        self._base = self._latest = position
        self._factor = identity(self.dim)  # It leads from the base to the latest position.
        return position

    def _after(self, factor: Floats) -> Position:
        old, whole = self.position, self._factor.dot(factor)
        # A step that is being tried again does not start from the latest position.
        if old is self._latest and self._may_update(norm(whole - identity(self.dim))):
            self._latest, self._factor = update(self._base, self._units, whole, self._aim), whole
        else:
            super()._after(factor)
        self._rate = self._latest.distance / (old.distance + ROUNDOFF)
        return self._latest

    def _learn_curvature(self) -> None:
        """Across a new base, a short step's change of gradient is mostly float32's errors."""
        is_short = self._last_step and self._last_step[0].distance < 30 * _SINGLE_FLOOR
        if not (is_short and self.position is self._base):
            super()._learn_curvature()

    def _may_update(self, departure: float) -> bool:
        """Whether an update by a factor this far from the identity is accurate enough.

        It must either round so little that it can certify the result, or end far from the optimum.
        """
        if self.position.single_rounding < self._max_rounding and departure < 2 * self._short:
            return True
        expected = self.position.distance * self._rate
        return departure < _MAX_UPDATE and expected > max(self._short, _SINGLE_FLOOR)
