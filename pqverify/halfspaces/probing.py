"""Testing how far an oracle bears out a normal that it has suggested."""

from dataclasses import dataclass

import numpy as np

from pqverify.engine.arrays import Floats, Mask, Rng, signs
from pqverify.halfspaces.heights import Normal
from pqverify.halfspaces.oracles import Oracle

_PROBES, _TIE_ROUNDS = 48, 4
_LATTICE_REACH = 15
_SPARE_BITS = 6


@dataclass(frozen=True)
class Probing:
    """Every probe is 0 outside `columns`. The normal is not 0."""

    oracle: Oracle
    normal: Normal
    columns: Mask
    rng: Rng

    @property
    def short_bits(self) -> int:
        """Sums this short stay exact when the true weights are a short multiple of the normal."""
        return self.oracle.precision.bits - _SPARE_BITS

    def parallel_to_the_last_bit(self) -> bool:
        """Whether far rows, one float to either side of the normal's plane, get the labels due."""
        weights = np.abs(self.normal.weights[self.normal.used])
        if len(weights) == 1:
            return True
        lengths = (weights.min() / weights).astype(float) * self.oracle.precision.reach
        rows = np.zeros((_PROBES, self.oracle.dim))
        rows[:, self.normal.used] = self.rng.uniform(-1, 1, (_PROBES, len(weights))) * lengths
        probes = self.normal.around(0, rows / len(weights), 0)
        heights = self.normal.heights(probes)
        return bool((self.oracle(probes) == signs(heights > 0))[heights != 0].all())

    def parallel_on_short_numbers(self) -> bool:
        """Whether the weights are short, and long lattice steps across them change no label."""
        precision = self.oracle.precision
        if np.abs(self.normal.odd_parts).max() >> precision.bits // 3:
            return False
        scale = precision.reach / 2.0**precision.bits
        return not self.oracle.leanings(self._lattice_steps() * scale).any()

    def rows_around(self, levels: list[int], X: Floats) -> Floats:
        """Rows on the scale of `X`, with all their bits in use, at and beside those heights."""
        widths = np.where(X.any(axis=0), np.abs(X).max(axis=0), np.abs(X).max() or 1)
        rows = self._some(X)
        rows += self.rng.uniform(-1, 1, rows.shape) * widths * self.columns
        least_step = 1 / self.oracle.precision.reach
        return np.vstack([self.normal.around(level, rows, least_step) for level in levels])

    def short_rows_level_with(self, X: Floats) -> Floats:
        """Rows at the heights of `X`, near and far.

        Weights such as 0.1 and 0.3 pass for short ones nearby, but round on far rows.
        """
        rows = np.vstack([self._some(X) for _ in range(_TIE_ROUNDS)])
        steps = np.vstack([self._lattice_steps() for _ in range(_TIE_ROUNDS)])
        sizes = np.abs(np.ldexp(rows, self.normal.twos) * self.normal.used).max(axis=1)
        reach = 2 ** self.rng.uniform(0, self.short_bits * 2 / 3, (len(rows), 1))
        probes = rows + np.ldexp(steps * np.floor(reach), np.frexp(sizes)[1][:, None] - 4)
        return np.compress(self.normal.sums_exactly(probes, self.short_bits), probes, axis=0)

    def _some(self, X: Floats) -> Floats:
        return X.take(self.rng.integers(len(X), size=_PROBES), axis=0)

    def _lattice_steps(self) -> Floats:
        """Short rows of height 0.

        Each is a sum of steps between random pairs of columns. Steps against one fixed column
        would all be multiples of its weight, and 15 times 0.1 hides the rounding of 0.1.
        """
        odd, columns = self.normal.odd_parts.astype(float), np.flatnonzero(self.columns)
        steps, rows = np.zeros((_PROBES, self.oracle.dim)), np.arange(_PROBES)
        for column in columns:
            partners = self.rng.choice(np.flatnonzero(self.normal.used), _PROBES)
            counts = self.rng.integers(-_LATTICE_REACH, _LATTICE_REACH + 1, _PROBES)
            steps[:, column] += counts * odd[partners]
            steps[rows, partners] -= counts * odd[column]
        return np.asarray(np.ldexp(steps, -self.normal.twos))
