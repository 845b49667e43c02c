"""Testing how far an oracle bears out a normal that it has suggested."""

from dataclasses import dataclass

import numpy as np

from pqverify.engine.arrays import Floats, Mask, Rng, signs
from pqverify.halfspaces.heights import Normal
from pqverify.halfspaces.oracles import Oracle

_PROBES = 48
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
        rows = self._some(X)
        sizes = np.abs(np.ldexp(rows, self.normal.twos) * self.normal.used).max(axis=1)
        probes = rows + np.ldexp(self._lattice_steps(), np.frexp(sizes)[1][:, None] - 4)
        return np.compress(self.normal.sums_exactly(probes, self.short_bits), probes, axis=0)

    def _some(self, X: Floats) -> Floats:
        return X.take(self.rng.integers(len(X), size=_PROBES), axis=0)

    def _lattice_steps(self) -> Floats:
        """Short rows of height 0."""
        odd, pivot = self.normal.odd_parts.astype(float), self.normal.pivot
        shape = (_PROBES, self.oracle.dim)
        counts = self.rng.integers(-_LATTICE_REACH, _LATTICE_REACH + 1, shape) * self.columns
        steps = counts * odd[pivot]
        steps[:, pivot] -= counts @ odd
        return np.asarray(np.ldexp(steps, -self.normal.twos))
