"""Estimating a normal from Gaussian queries: arXiv:2605.07005, Algorithm 4 and Claim 17."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pqverify.engine.arrays import Classifier, Floats, Integers, Rng
from pqverify.engine.errors import require_count, require_positive, require_probability
from pqverify.halfspaces.frames import FramedOracle
from pqverify.halfspaces.margins import estimate_radius, forster_margin, selection_cut
from pqverify.halfspaces.rules import Estimate

DEVIATION = math.sqrt(math.pi / 2)
_BATCH_ENTRIES = 2**17
_LENGTH_DEVIATIONS = 12


def _squared_margin(dim: int, delta: float, margin: float | None) -> float:
    require_count("dim", dim)
    require_probability("delta", delta)
    margin = forster_margin(dim) if margin is None else margin
    require_positive("margin", margin)
    return margin**2


def printed_queries(dim: int, delta: float, margin: float | None = None) -> int:
    """The queries of one call of Algorithm 4 as printed: 2000 n ln(n/delta) / margin^2.

    Parameters
    ----------
    dim
        The n of a homogeneous halfspace. A general one in d columns has n = d + 1.
    delta
        The probability with which this one call may fail.
    margin
        By default 1/(2 sqrt(n)), as in a peeling round.
    """
    square = _squared_margin(dim, delta, margin)
    return math.ceil(2000 * dim * math.log(dim / delta) / square)


def provable_queries(dim: int, delta: float, margin: float | None = None) -> int:
    """The queries that Gaussian concentration shows to suffice; see `printed_queries`.

    They are 9 pi (sqrt(n) + sqrt(2 ln(1/delta)))^2 / (2 margin^2).
    """
    square = _squared_margin(dim, delta, margin)
    deviations = math.sqrt(dim) + math.sqrt(-2 * math.log(delta))
    return math.ceil(4.5 * math.pi * deviations**2 / square)


def gaussian_queries(size: int, dim: int, rng: Rng) -> Floats:
    return rng.normal(0, DEVIATION, (size, dim))


def chow_estimate(query: Classifier, dim: int, size: int, rng: Rng) -> Floats:
    """The mean of f(z) z over `size` Gaussian queries. Its expectation is the unit normal."""
    total, batch = np.zeros(dim), max(1, _BATCH_ENTRIES // dim)
    for start in range(0, size, batch):
        points = gaussian_queries(min(batch, size - start), dim, rng)
        total += query(points) @ points
    return total / size


@dataclass(frozen=True)
class GaussianLearner:
    """Algorithm 4. Half of `delta` goes to Claim 17, and half to answers that rounding flips."""

    size: Callable[[int, float], int]
    most_rounds: float = math.inf

    def queries(self, dim: int, delta: float) -> int:
        return self.size(dim, delta / 2)

    def query_length(self, dim: int) -> float:
        return DEVIATION * (math.sqrt(dim) + _LENGTH_DEVIATIONS)

    def tolerated_noise(self, dim: int, delta: float) -> float:
        """An answer flips with probability under 2 noise/pi, so k flip with at most e^-k."""
        return math.pi * _most_flips(delta) / (2 * math.e**2 * self.queries(dim, delta))

    def estimate(self, oracle: FramedOracle, delta: float, rng: Rng) -> Estimate:
        dim, size, longest = oracle.dim, self.queries(oracle.dim, delta), 0.0

        def measured(points: Floats) -> Integers:
            nonlocal longest
            longest = max(longest, float(np.linalg.norm(points, axis=1).max()))
            return oracle(points)

        centre, margin = chow_estimate(measured, dim, size, rng), forster_margin(dim)
        flipped = 2 * _most_flips(delta) * longest / size
        radius = max(selection_cut(margin), estimate_radius(margin) + flipped)
        return Estimate(centre, np.zeros(dim), radius)


def _most_flips(delta: float) -> int:
    return math.ceil(math.log(2 / delta))
